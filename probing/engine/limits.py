"""How much one command or call may ask for. Each is checked by counting, before any listing."""

from probing.errors import InputError

MAX_FITS = 100_000  # of one job
MAX_JOBS = 10_000  # of one sweep; Hydra composes a few of them a second
MAX_SWEEP_FITS = 1_000_000  # which are all held in memory


def check_job_size(fits: int) -> None:
    if fits > MAX_FITS:
        raise InputError(f"one job asks for more than {MAX_FITS:,} fits; split the grid")


def check_sweep_size(jobs: int, fits_a_job: float) -> None:
    if (fits := round(jobs * fits_a_job)) > MAX_SWEEP_FITS:
        raise InputError(
            f"{jobs:,} jobs ask for about {fits:,} fits, and the limit is {MAX_SWEEP_FITS:,}; "
            "split the grid"
        )
