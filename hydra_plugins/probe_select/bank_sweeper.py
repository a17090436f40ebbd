"""The bank sweeper: values that one job can train together are folded into lists."""

from dataclasses import dataclass
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


@dataclass
class BankSweeperConf:
    _target_: str = "hydra_plugins.probe_select.bank_sweeper.BankSweeper"
    params: dict[str, str] | None = None


ConfigStore.instance().store("bank", BankSweeperConf, "hydra/sweeper", provider="probe-select")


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
        from probing.cli.overrides import fold
        from probing.cli.sweep import run_sweep

        assert self.hydra_context and self.config and self.launcher  # set up by Hydra
        parser = OverridesParser.create(config_loader=self.hydra_context.config_loader)
        grid = [f"{key}={values}" for key, values in self.params.items()]
        sweep = fold(parser.parse_overrides([*grid, *arguments]))
        return run_sweep(sweep, self.config, self.hydra_context, self.launcher)
