"""The analyze command: read the stored results, print the answer and write the report."""

import gc
from typing import Literal

import hydra
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ConfigDict, Field

from probing.cli.entry import CONFIG_PATH, friendly_errors
from probing.cli.failures import plain_errors
from probing.core.records import Result
from probing.errors import InputError
from probing.files import expand_home
from probing.store import Store
from probing.tracking.runs import LoggerSpec, check_login
from probing.tracking.trackers import track_report


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class _Paths(_Section):
    root: str
    cache: str | None
    report: str | None = None


class _Options(_Section):
    paths: _Paths
    units: Literal["nats", "bits"]
    sweep: str | None
    logger: LoggerSpec
    compare: list[str] | None = Field(min_length=2, max_length=2)


def main() -> None:
    with plain_errors("The results are as they were."):
        hydra.main(config_path=CONFIG_PATH, config_name="analyze", version_base="1.3")(analyze)()


def analyze(config: DictConfig) -> None:
    with friendly_errors():
        try:
            values = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise InputError(str(error).splitlines()[0]) from None
        _run(_Options.model_validate(values))


def _run(options: _Options) -> None:
    check_login(options.logger)
    gc.set_threshold(200_000)  # results live to the end; searching them took a tenth of the time
    root = expand_home(options.paths.root)
    folder = expand_home(options.paths.report) if options.paths.report else root / "report"
    results, requests, source = _read(Store(root), options.sweep)

    from probing.findings import analyse  # pandas is slow to import
    from probing.findings.mistakes import read_mistakes
    from probing.findings.text import lines
    from probing.report import terminal
    from probing.report.folder import PAGE, check_writable, write_report

    try:
        check_writable(folder, [PAGE])
    except InputError as error:
        raise InputError(f"{error}. paths.report=DIR names another folder") from None
    findings = analyse(
        results, units=options.units, requests=requests, mistakes=read_mistakes(root)
    )
    difference = findings.difference(*options.compare) if options.compare else None
    try:
        report = write_report(findings, folder, source=source)
    except OSError as error:
        raise InputError(
            f"cannot write the report in {folder}: {error}. paths.report=DIR writes it elsewhere"
        ) from None
    # Printed last, so that a closed pipe cannot cost the report.
    print(f"{terminal.analysis(findings)}\n")
    if difference is not None:
        print(f"{terminal.difference(difference)}\n")
    print(lines([f"Read {source}", f"Report: {report.page}"]), flush=True)
    track_report(options.logger, findings, report, folder=folder if options.paths.report else root)


def _read(store: Store, sweep: str | None) -> tuple[list[Result], dict[str, set[str]], str]:
    """Return the results to analyse, the keys that their sweeps asked for, and a description."""
    stored, folder = store.read(), store.root / "results"
    if not stored:
        raise InputError(
            f"no results in {folder}. Run train.py first, or set paths.root to where it stored them"
        )
    if sweep is None:
        results, requests = list(stored.values()), store.requests()
        source = f"everything stored in {folder} ({len(results):,} fits)."
    else:
        command, keys = store.requested(sweep)
        results, requests = [stored[key] for key in keys if key in stored], {str(command): keys}
        if not results:
            raise InputError(f"sweep={sweep}: none of the fits that {command} asked for is stored")
        source = f"{len(results):,} of the {len(keys):,} fits that {command} asked for."
    if store.damaged:
        source += f" Skipped the damage in {', '.join(path.name for path in store.damaged)}."
    return results, requests, source
