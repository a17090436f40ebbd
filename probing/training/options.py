"""How banks are run: the `trainer` group. None of it changes a result beyond rounding."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from probing.core.solvers import is_stepped
from probing.core.spec import Fit
from probing.devices import DeviceWord, resolve_device

Count = Annotated[int, Field(gt=0, le=10**18, strict=True)]


class TrainerOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    accelerator: DeviceWord = "cpu"
    threads: Annotated[int, Field(gt=0, le=1024, strict=True)] | None = None
    progress: bool = False
    checkpoint_seconds: float = Field(default=60, ge=0)
    # Lightning's own, which count chunks as batches. They cut banks short.
    max_time: str | None = Field(default=None, pattern=r"^\d{1,8}(:\d\d){3}$")  # DD:HH:MM:SS
    fast_dev_run: bool | Count | None = None
    limit_train_batches: Count | None = None

    @property
    def trial(self) -> bool:
        """Whether the run only tries the code out, so that nothing may be stored."""
        return bool(self.fast_dev_run or self.limit_train_batches)


def device_name(options: TrainerOptions) -> str:
    return resolve_device(options.accelerator)


def training_device(options: TrainerOptions, fit: Fit) -> str:
    """Return the device that trains a fit. Solved probes need float64, which Apple's GPUs lack."""
    name = device_name(options)
    return "cpu" if name.startswith("mps") and not is_stepped(fit) else name
