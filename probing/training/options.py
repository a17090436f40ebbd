"""How banks are run: the `trainer` group. None of it changes a result beyond rounding."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from probing.errors import InputError

Count = Annotated[int, Field(gt=0, strict=True)]


class TrainerOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    accelerator: Literal["cpu", "gpu"] = "cpu"
    threads: Count | None = None
    progress: bool = False
    checkpoint_seconds: float = Field(default=60, ge=0)
    # Lightning's own, which count chunks as batches. They cut banks short.
    max_time: str | None = Field(default=None, pattern=r"^\d+(:\d\d){3}$")  # DD:HH:MM:SS
    fast_dev_run: bool | Count | None = None
    limit_train_batches: Count | None = None

    @property
    def trial(self) -> bool:
        """Whether this only tries the code out, so that nothing may be stored."""
        return bool(self.fast_dev_run or self.limit_train_batches)


def device_name(options: TrainerOptions) -> str:
    if options.accelerator == "cpu":
        return "cpu"
    import torch

    if not torch.cuda.is_available():
        raise InputError("trainer=gpu: torch sees no CUDA device here. Use trainer=cpu")
    return "cuda:0"
