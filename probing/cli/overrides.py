"""Expands a sweep's overrides into each job's, and counts the jobs before any is composed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from math import prod
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep, Transformer

from probing.engine.values import MAX_FITS, MAX_JOBS
from probing.errors import InputError

FOLDED = {
    "seed",
    "optimizer.lr",
    "optimizer.weight_decay",
    "stopping.max_steps",
    "encoder.layer",
    "task.unit",
    "task.seed",
    "test_on",
}
# Only beside their probe, since a user's own may have keys of these names.
FOLDED_WITH = {"probe=logistic": "probe.C", "probe=ridge": "probe.alpha"}
LONG = 500  # values; Hydra composes a list at a millisecond a value


@dataclass(frozen=True)
class Sweep:
    jobs: list[list[str]]  # each one's overrides
    long_lists: dict[str, list[Any]]  # the values of the long ranges that every job holds, by key

    def telling_first(self) -> list[int]:
        """Order the jobs so that a bad value is met soon: first those that bring a new value."""
        every = range(len(self.jobs))
        # For each key, the first job with each of its values. Keys with few values go first.
        firsts = [
            {column[number]: number for number in reversed(every)}
            for column in zip(*self.jobs, strict=True)
        ]
        telling = [number for own in sorted(firsts, key=len) for number in sorted(own.values())]
        return list(dict.fromkeys([every[0], every[-1], *telling, *every]))  # a range's ends first


def fold(overrides: Sequence[Override]) -> Sweep:
    """List a sweep's jobs. `seed=1,2 lang=en,fr` gives two jobs, both with `seed=[1,2]`."""
    choices: dict[str, list[str]] = {}
    long_lists = {}
    folded = FOLDED | {FOLDED_WITH.get(override.input_line or "") for override in overrides}
    # The command line replaces an experiment's values.
    for key, override in {each.get_key_element(): each for each in overrides}.items():
        if override.is_delete():
            choices[key] = [override.input_line or key]
            continue
        values = _values(override)
        several = override.is_sweep_override() and not any(v.startswith("[") for v in values)
        if several and override.key_or_group in folded:
            if len(values) > LONG:
                long_lists[override.key_or_group] = [*override.sweep_iterator(Transformer.encode)]
            values = [f"[{','.join(values)}]"]
        choices[key] = [f"{key}={value}" for value in values]
    _check_jobs({key: len(values) for key, values in choices.items()})
    return Sweep([list(job) for job in product(*choices.values())], long_lists)


def check_unfolded(arguments: Sequence[str]) -> None:
    """Refuse too many jobs under Hydra's basic sweeper, which lists a job for every value."""
    parsed = OverridesParser.create().parse_overrides([each for each in arguments if "=" in each])
    _check_jobs({o.get_key_element(): len(_values(o)) for o in parsed if o.is_range_sweep()})


def _values(override: Override) -> list[str]:
    if not override.is_sweep_override():
        return [override.get_value_element_as_str()]
    if not override.is_discrete_sweep():
        raise InputError(f"{override.input_line}: a grid needs a list or a range")
    if isinstance(sweep := override.value(), RangeSweep):
        if sweep.step == 0 or "nan" in map(str, (sweep.start, sweep.stop, sweep.step)):
            raise InputError(
                f"{override.input_line}: a range needs numbers, and a step that is not 0"
            )
        if list(islice(sweep.range(), MAX_FITS, MAX_FITS + 1)):
            raise InputError(f"{override.input_line} has more than {MAX_FITS:,} values, the limit")
    if not (values := list(override.sweep_string_iterator())):
        raise InputError(f"{override.input_line} has no values")
    return values


def _check_jobs(counts: dict[str, int]) -> None:
    if (jobs := prod(counts.values())) > MAX_JOBS:
        swept = " and ".join(
            f"{count:,} values of {key}" for key, count in counts.items() if count > 1
        )
        raise InputError(
            f"{swept} make {jobs:,} jobs, and the limit is {MAX_JOBS:,}; split the grid"
        )
