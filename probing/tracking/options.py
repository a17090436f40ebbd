"""The schema of the `logger` group."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, field_validator

FORBIDDEN = "/\\#?%:"
LONGEST = 128


class LoggerSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: Literal["none", "wandb"] = "none"
    project: str = "probe-select"
    entity: str | None = None
    offline: bool = False  # false leaves the mode to WANDB_MODE and `wandb offline`
    settings: bool = False  # analyze.py also logs one light run for each setting

    @field_validator("project")
    @classmethod
    def _check_project(cls, name: str) -> str:
        # W&B's own rule. Left to W&B, it would cost a whole sweep its runs, with only warnings.
        if not 0 < len(name) <= LONGEST or set(name) & set(FORBIDDEN):
            raise ValueError(f"needs 1 to {LONGEST} characters, and none of {' '.join(FORBIDDEN)}")
        return name
