"""One Hydra job: its config checked and planned, then trained, tracked and shown."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from probing.cli.entry import explain
from probing.errors import InputError
from probing.jobs.execute import execute
from probing.jobs.job import Job
from probing.jobs.overview import outline
from probing.jobs.plan import plan
from probing.store import record_request
from probing.tracking import check_login, track_job

log = logging.getLogger(__name__)


@contextmanager
def compact_errors() -> Iterator[None]:
    """Hydra shows this class without a traceback, and goes on to a sweep's other jobs."""
    try:
        yield
    except CompactHydraException:
        raise
    except ValidationError as error:
        raise CompactHydraException(f"Error: {explain(error)}") from None
    except (InputError, OmegaConfBaseException) as error:
        raise CompactHydraException(f"Error: {error}") from None
    except OSError as error:
        raise CompactHydraException(
            f"Error: {error}. Finished fits are kept, and the same command carries on."
        ) from None
    except Exception:
        log.exception("Unexpected failure")  # a sweep would keep no traceback
        raise


def plain_values(config: DictConfig) -> dict[str, Any]:
    ours = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    values: Any = OmegaConf.to_container(ours, resolve=True, throw_on_missing=True)
    return dict(values)


def check_job(config: DictConfig) -> Job:
    job = Job.model_validate(plain_values(config))
    if not job.dry_run:
        check_login(job.logger)
    return job


def run_job(config: DictConfig) -> float:
    hydra = HydraConfig.get()
    folder = Path(hydra.runtime.output_dir)
    sweep = folder.parent if hydra.mode == RunMode.MULTIRUN else folder
    with compact_errors():
        if hydra.mode != RunMode.MULTIRUN and hydra.sweeper.get("params") and not _replay(hydra):
            raise InputError("this config sweeps through hydra.sweeper.params: add -m")
        job = check_job(config)
        planned = plan(job)
        if job.dry_run:
            print(outline([planned]))
            return math.nan
        record_request(folder, (fit.key for fit in planned.fits))
        with track_job(
            job.logger,
            config=plain_values(config),
            group=sweep.name,
            name=str(folder.relative_to(sweep.parent)),
            folder=job.paths.root,
        ) as tracker:
            results = execute(planned, tracker.watch)
            tracker.finish(results)
    if results:
        from probing.analysis import analyse, summary  # pandas is slow to import

        print(f"{summary(analyse(results))}\n", flush=True)
    if results and job.mistakes:
        from probing.jobs.mistakes import list_mistakes  # imports torch

        with compact_errors():
            print(f"{list_mistakes(planned, results, job.mistakes)}\n", flush=True)
    losses = [r.dev.loss if r.dev else math.inf for r in results if r.fit.task == "probing"]
    return fmean(losses) if losses else math.nan


def _replay(hydra: Any) -> bool:
    """Whether the overrides settle every swept key, as those that a job saved do."""
    given = {override.partition("=")[0] for override in hydra.overrides.task}
    return given >= set(hydra.sweeper.params)
