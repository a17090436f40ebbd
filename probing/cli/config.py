"""The schema of train.py's config. Where a job takes several values, it trains their product."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from probing.core.solvers import SOLVERS
from probing.core.spec import ADAM, MLP, Probe
from probing.corpus import CorpusSpec, LangSpec, TargetSpec
from probing.encoders.encoder_spec import EncoderSpec
from probing.engine import values
from probing.engine.sources.synthetic import SyntheticSpec
from probing.engine.sources.texts import TableSpec
from probing.engine.values import Several
from probing.files import expand_home
from probing.tracking.runs import LoggerSpec
from probing.training.options import TrainerOptions

MIX, ALL = "mix", "all"  # as layers

DataName = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Folder = Annotated[
    Path,
    BeforeValidator(lambda path: str(path) if type(path) is int else path),
    AfterValidator(expand_home),
]


class _Group(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class _Component(BaseModel):
    """A config group that names a class. As in Hydra, the keys beside `_target_` are arguments."""

    model_config = ConfigDict(frozen=True, extra="allow")


class ProbeGroup(_Component):
    target: str = Field(default=MLP, alias="_target_")
    layers: values.Layers
    width: values.Width


class SolvedProbeGroup(_Component):
    """The config of a solved probe, whose one further key is its strength, such as `C`."""

    __pydantic_extra__: dict[str, Several[values.Strength] | None] = Field(init=False)
    solver: values.SolverName = Field(alias="_solver_")

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        for key in self.__pydantic_extra__.keys() - {SOLVERS[self.solver].strength}:
            raise ValueError(f"probe={self.solver} has no key {key}")
        return self

    @property
    def strengths(self) -> tuple[float, ...] | None:
        return next(iter(self.__pydantic_extra__.values()), None)


class StructuralGroup(_Group):
    solver: Literal["structural"] = Field(alias="_solver_")
    rank: values.Width

    @property
    def probe(self) -> Probe:
        return Probe(layers=0, solver=self.solver, rank=self.rank)


class AttentionGroup(_Group):
    solver: Literal["attention"] = Field(alias="_solver_")
    layers: values.Layers
    width: values.Width

    @property
    def probe(self) -> Probe:
        return Probe(self.layers, self.width, solver=self.solver)


AnyProbeGroup = ProbeGroup | SolvedProbeGroup | StructuralGroup | AttentionGroup


def _probe(given: dict[str, Any]) -> object:
    kinds: dict[object, Any] = {
        None: ProbeGroup,
        "structural": StructuralGroup,
        "attention": AttentionGroup,
    }
    return kinds.get(given.get("_solver_"), SolvedProbeGroup)(**given)


class OptimizerGroup(_Component):
    target: str = Field(default=ADAM, alias="_target_")
    lr: Several[values.Rate]
    weight_decay: Several[values.Decay]


class TaskGroup(_Group):
    names: Several[values.TaskName]
    unit: Several[values.ControlName]
    seed: Several[values.Seed]
    baseline_layer: values.Whole


class StoppingGroup(_Group):
    max_steps: Several[values.Budget]
    patience: values.Count
    least_gain: values.Gain


class Paths(_Group):
    root: Folder
    cache: Folder

    @model_validator(mode="after")
    def _check_folders(self) -> Self:
        for name, path in self:
            if path.exists() and not path.is_dir():
                raise ValueError(f"paths.{name}={path} is a file, not a folder")
        return self


class EncoderGroup(_Group):
    spec: EncoderSpec
    layer: Several[values.Whole] = ()
    every_layer: bool  # whether `all` was among the layers
    mix: bool  # whether `mix` was among the layers

    @model_validator(mode="before")
    @classmethod
    def _split_off_layer(cls, given: dict[str, Any]) -> dict[str, Any]:
        rest = {key: value for key, value in given.items() if key != "layer"}
        layer = given.get("layer", -1)
        listed = layer if isinstance(layer, list) else [layer]
        found = {"spec": EncoderSpec(**rest), "mix": MIX in listed, "every_layer": ALL in listed}
        numbers = [each for each in listed if each not in (MIX, ALL)]
        return found | {"layer": numbers} if numbers or not listed else found


def _corpus(given: dict[str, Any]) -> object:
    kinds: dict[object, Any] = {"synthetic": SyntheticSpec, "table": TableSpec, "edges": TableSpec}
    return kinds.get(given.get("kind"), CorpusSpec)(**given)


class Job(_Group):
    lang: LangSpec
    corpus: Annotated[CorpusSpec | SyntheticSpec | TableSpec, BeforeValidator(_corpus)]
    encoder: EncoderGroup
    target: TargetSpec
    erase: TargetSpec | None = None
    f1_without: values.LabelNames | None = None
    also_train: Several[DataName] | None = None
    test_on: Several[DataName] | None = None
    folds: values.Folds | None = None
    beyond: Several[DataName] | None = None
    by: Literal["head", "neuron", "position"] | None = None
    positions: Several[values.Whole] | None = None
    positive: Annotated[str, BeforeValidator(str)] | None = None
    task: TaskGroup
    probe: Annotated[AnyProbeGroup, BeforeValidator(_probe)]
    standardize: values.Standardize = True
    optimizer: OptimizerGroup
    stopping: StoppingGroup
    batch_size: values.BatchSize
    seed: Several[values.Seed]
    trainer: TrainerOptions
    logger: LoggerSpec
    paths: Paths
    save_probes: bool
    mistakes: values.Count | None = None
    dry_run: bool
