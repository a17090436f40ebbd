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
from probing.encoders import EncoderSpec
from probing.engine.sources.synthetic import SyntheticSpec
from probing.engine.sources.table import TableSpec
from probing.engine.values import (
    BatchSize,
    Budget,
    ControlName,
    Count,
    Decay,
    Gain,
    LabelNames,
    Layers,
    Rate,
    Seed,
    Several,
    SolverName,
    Standardize,
    Strength,
    TaskName,
    Whole,
    Width,
)
from probing.files import expand_home
from probing.tracking import LoggerSpec
from probing.training.options import TrainerOptions

MIX = "mix"  # as a layer

DataName = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Folder = Annotated[
    Path,
    BeforeValidator(lambda path: str(path) if type(path) is int else path),
    AfterValidator(expand_home),
]


class _Group(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class _Component(BaseModel):
    """As in Hydra, the keys beside `_target_` are its arguments."""

    model_config = ConfigDict(frozen=True, extra="allow")


class ProbeGroup(_Component):
    target: str = Field(default=MLP, alias="_target_")
    layers: Layers
    width: Width


class SolvedProbeGroup(_Component):
    """Its one further key is the solver's strength, such as `C`."""

    __pydantic_extra__: dict[str, Several[Strength] | None] = Field(init=False)
    solver: SolverName = Field(alias="_solver_")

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
    rank: Width

    @property
    def probe(self) -> Probe:
        return Probe(layers=0, solver=self.solver, rank=self.rank)


class AttentionGroup(_Group):
    solver: Literal["attention"] = Field(alias="_solver_")
    layers: Layers
    width: Width

    @property
    def probe(self) -> Probe:
        return Probe(self.layers, self.width, solver=self.solver)


AnyProbeGroup = ProbeGroup | SolvedProbeGroup | StructuralGroup | AttentionGroup


def _probe(values: dict[str, Any]) -> object:
    kinds: dict[object, Any] = {
        None: ProbeGroup,
        "structural": StructuralGroup,
        "attention": AttentionGroup,
    }
    return kinds.get(values.get("_solver_"), SolvedProbeGroup)(**values)


class OptimizerGroup(_Component):
    target: str = Field(default=ADAM, alias="_target_")
    lr: Several[Rate]
    weight_decay: Several[Decay]


class TaskGroup(_Group):
    names: Several[TaskName]
    unit: Several[ControlName]
    seed: Several[Seed]
    baseline_layer: Whole


class StoppingGroup(_Group):
    max_steps: Several[Budget]
    patience: Count
    least_gain: Gain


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
    layer: Several[Whole] = ()
    mix: bool  # whether `mix` was among the layers

    @model_validator(mode="before")
    @classmethod
    def _split_off_layer(cls, values: dict[str, Any]) -> dict[str, Any]:
        rest = {key: value for key, value in values.items() if key != "layer"}
        layer = values.get("layer", -1)
        if MIX not in (listed := layer if isinstance(layer, list) else [layer]):
            return {"spec": EncoderSpec(**rest), "layer": layer, "mix": False}
        others = [each for each in listed if each != MIX]
        return {"spec": EncoderSpec(**rest), "mix": True} | ({"layer": others} if others else {})


def _corpus(values: dict[str, Any]) -> object:
    kinds: dict[object, Any] = {"synthetic": SyntheticSpec, "table": TableSpec, "edges": TableSpec}
    return kinds.get(values.get("kind"), CorpusSpec)(**values)


class Job(_Group):
    lang: LangSpec
    corpus: Annotated[CorpusSpec | SyntheticSpec | TableSpec, BeforeValidator(_corpus)]
    encoder: EncoderGroup
    target: TargetSpec
    erase: TargetSpec | None = None
    f1_without: LabelNames | None = None
    also_train: Several[DataName] | None = None
    test_on: DataName | None = None
    task: TaskGroup
    probe: Annotated[AnyProbeGroup, BeforeValidator(_probe)]
    standardize: Standardize = True
    optimizer: OptimizerGroup
    stopping: StoppingGroup
    batch_size: BatchSize
    seed: Several[Seed]
    trainer: TrainerOptions
    logger: LoggerSpec
    paths: Paths
    save_probes: bool
    mistakes: Count | None = None
    dry_run: bool
