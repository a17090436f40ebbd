"""The bank sweeper: values that one job can train together are folded into lists."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import CompactHydraException
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

FOLDED = {
    "seed",
    "optimizer.lr",
    "optimizer.weight_decay",
    "stopping.max_steps",
    "encoder.layer",
    "task.unit",
    "task.seed",
}
# Only beside their probe, since a user's own may have keys of these names.
FOLDED_WITH = {"probe=logistic": "probe.C", "probe=ridge": "probe.alpha"}


@dataclass
class BankSweeperConf:
    _target_: str = "hydra_plugins.probe_select.bank_sweeper.BankSweeper"
    params: dict[str, str] | None = None


ConfigStore.instance().store("bank", BankSweeperConf, "hydra/sweeper", provider="probe-select")


def fold(overrides: Sequence[Override]) -> list[list[str]]:
    """Each job's overrides: `seed=1,2 lang=en,fr` gives two jobs, both with `seed=[1,2]`."""
    choices: dict[str, list[str]] = {}
    folded = FOLDED | {FOLDED_WITH.get(override.input_line or "") for override in overrides}
    for override in overrides:
        key = override.get_key_element()
        if override.is_delete():
            choices[key] = [override.input_line or key]
            continue
        if not override.is_sweep_override():
            values = [override.get_value_element_as_str()]
        elif not override.is_discrete_sweep():
            raise CompactHydraException(f"{override.input_line}: a grid needs a list or a range")
        else:
            values = list(override.sweep_string_iterator())
            if not values:
                raise CompactHydraException(f"{override.input_line} has no values")
            if override.key_or_group in folded and not any(v.startswith("[") for v in values):
                values = [f"[{','.join(values)}]"]
        choices[key] = [f"{key}={value}" for value in values]
    return [list(job) for job in product(*choices.values())]


class BankSweeper(Sweeper):
    def __init__(self, params: dict[str, str] | None = None) -> None:
        self.params = params or {}

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        from hydra.core.plugins import Plugins

        self.hydra_context, self.config = hydra_context, config
        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments: list[str]) -> Any:
        from probing.cli.sweep import run_sweep

        assert self.hydra_context and self.config and self.launcher  # set up by Hydra
        parser = OverridesParser.create(config_loader=self.hydra_context.config_loader)
        grid = [f"{key}={values}" for key, values in self.params.items()]
        jobs = fold(parser.parse_overrides([*grid, *arguments]))
        return run_sweep(jobs, self.config, self.hydra_context, self.launcher)
