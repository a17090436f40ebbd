"""The schema of train.py's config. Where a job takes several values, it trains their product."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from probing.corpus import CorpusSpec, LangSpec, TargetSpec
from probing.features import EncoderSpec
from probing.jobs.synthetic import SyntheticSpec
from probing.jobs.values import Budget, Count, Decay, Layers, Rate, Seed, Several, Whole, Width
from probing.spec import ADAM, MLP, Task, Unit
from probing.tracking import LoggerSpec
from probing.training.options import TrainerOptions

Folder = Annotated[
    Path,
    BeforeValidator(lambda path: str(path) if type(path) is int else path),
    AfterValidator(Path.expanduser),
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


class OptimizerGroup(_Component):
    target: str = Field(default=ADAM, alias="_target_")
    lr: Several[Rate]
    weight_decay: Several[Decay]


class TaskGroup(_Group):
    names: Several[Task]
    unit: Several[Unit]
    seed: Seed
    baseline_layer: Whole


class StoppingGroup(_Group):
    max_steps: Several[Budget]
    patience: Count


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
    layer: Several[Whole]

    @model_validator(mode="before")
    @classmethod
    def _split_off_layer(cls, values: dict[str, Any]) -> dict[str, Any]:
        rest = {key: value for key, value in values.items() if key != "layer"}
        return {"spec": EncoderSpec(**rest), "layer": values.get("layer", -1)}


def _corpus(values: dict[str, Any]) -> CorpusSpec | SyntheticSpec:
    return (SyntheticSpec if values.get("kind") == "synthetic" else CorpusSpec)(**values)


class Job(_Group):
    lang: LangSpec
    corpus: Annotated[CorpusSpec | SyntheticSpec, BeforeValidator(_corpus)]
    encoder: EncoderGroup
    target: TargetSpec
    task: TaskGroup
    probe: ProbeGroup
    optimizer: OptimizerGroup
    stopping: StoppingGroup
    batch_size: Count
    seed: Several[Seed]
    trainer: TrainerOptions
    logger: LoggerSpec
    paths: Paths
    save_probes: bool
    dry_run: bool
