"""Making the splits that a corpus lacks, and cutting each to size."""

from collections.abc import Collection

from probing.corpus.corpus import Splits
from probing.corpus.settings import CorpusSpec
from probing.errors import InputError
from probing.spec import SPLITS, digest

_HELD_OUT = 0.1  # of the sentences that are divided, for each of dev and test


def check_splits(present: Collection[str], spec: CorpusSpec, source: object) -> None:
    missing = [split for split in SPLITS if split not in present]
    if missing and not spec.split:
        raise InputError(
            f"{source} has no {' or '.join(missing)} split. Add what is missing, or set "
            "corpus.split=true for a seeded split by sentence"
        )
    if spec.split and not missing:
        raise InputError(
            f"corpus.split=true makes missing splits, but {source} has all three; remove it"
        )


def select(splits: Splits, spec: CorpusSpec) -> Splits:
    """All three splits, with the first `max_sentences` of each."""
    if spec.split:
        splits = _complete(splits, spec.split_seed)
    return {split: splits[split][: spec.max_sentences] for split in SPLITS}


def _complete(splits: Splits, seed: int) -> Splits:
    """Draw the missing splits from train. With no train, divide everything afresh."""
    if "train" not in splits:
        splits = {"train": [*splits.get("dev", []), *splits.get("test", [])]}
    pool = splits["train"]
    missing = [split for split in SPLITS if split not in splits]
    if len(pool) <= len(missing):
        raise InputError(
            f"corpus.split=true cannot make {len(missing) + 1} splits of {len(pool)} sentence(s); "
            "is there a blank line after each sentence?"
        )
    # Ordered by hash, since a library's random stream may change between its versions.
    order = sorted(range(len(pool)), key=lambda index: digest([seed, index]))
    size = max(1, round(_HELD_OUT * len(pool)))
    drawn = {split: order[i * size : (i + 1) * size] for i, split in enumerate(missing)}
    drawn["train"] = order[len(missing) * size :]
    return splits | {split: [pool[i] for i in sorted(chosen)] for split, chosen in drawn.items()}
