"""Values that no training gives. They show damage in a stored result that has no checksum."""

import math

from probing.core.records import OnlineCode, Result, Scores, SplitSummary
from probing.core.spec import SPLITS
from probing.core.tasks import TASKS, Task


class DamagedLine(ValueError):
    pass


def check_possible(result: Result) -> None:
    fit, summary = result.fit, result.summary
    numbers = fit.optimizer.lr, fit.optimizer.weight_decay, fit.probe.strength or 0
    _need(all(map(math.isfinite, numbers)), "the recipe has a number that is not finite")
    _need(0 <= result.best_step <= result.steps, "best_step is not among the steps")
    _need(result.unknown_words >= 0, "unknown_words is negative")
    _need(len(set(summary.classes)) == len(summary.classes) > 0, "the classes repeat, or are none")
    classes = len(summary.classes) if fit.data.objective == "classes" else None
    for split in SPLITS:
        _check_summary(f"summary.{split}", getattr(summary, split), classes)

    outcomes = "dev", "test", "code", "ablated", "steered", "swapped", "mapped"
    held = [name for name in outcomes if getattr(result, name)]
    task = TASKS.get(fit.task, Task())
    due = ["code"] if task.online else [task.intervenes] if task.intervenes else ["dev", "test"]
    due = ["mapped"] if task.maps and not fit.among else due
    _need(held == ([] if result.stop == "diverged" else due), f"it has the scores {held}")
    for name, scores, part in ("dev", result.dev, summary.dev), ("test", result.test, summary.test):
        if scores:
            _check_blocks(name, scores, sum(part.label_counts))
        if scores and classes:
            _check_hits(name, scores, classes)
    if result.code:
        _check_code(result.code, sum(summary.train.label_counts), classes)


def _need(holds: bool, otherwise: str) -> None:
    if not holds:
        raise DamagedLine(otherwise)


def _check_summary(name: str, part: SplitSummary, classes: int | None) -> None:
    counts, shares = part.label_counts, (part.majority_accuracy, part.lookup_accuracy)
    _need(classes in (None, len(counts)), f"{name} does not count each class once")
    _need(min(part.sentences, sum(counts)) > 0, f"{name} has no examples")
    _need(min(part.unlabelled, *counts) >= 0, f"{name} has a negative count")
    _need(all(0 <= (x or 0) <= 1 for x in shares), f"{name} has an accuracy outside 0 to 1")


def _check_blocks(name: str, scores: Scores, examples: int) -> None:
    words, blocks = scores.words, len(scores.words)
    _need(sum(words) == examples and min(words) > 0, f"{name}.words are not the split's examples")
    _need(len(scores.loss_sums) == blocks, f"{name}.loss_sums needs one value a block")
    _need(len(scores.prior_sums) in (0, blocks), f"{name}.prior_sums needs one value a block")
    for statistic in scores.statistics:
        _need(len(statistic.left_out) in (0, blocks), f"{name}.statistics needs one value a block")
    unseen = 0 <= scores.unseen_hits <= scores.unseen_words <= examples
    _need(unseen, f"{name}.unseen_hits or unseen_words is out of range")


def _check_hits(name: str, scores: Scores, classes: int) -> None:
    hits, words = scores.hits, scores.words
    _need(len(hits) == len(words), f"{name}.hits needs one value a block")
    for right, count in zip(hits, words, strict=True):
        _need(0 <= right <= count, f"{name}.hits has {right} in a block of {count}")
    seen_hits, seen_words = sum(hits) - scores.unseen_hits, sum(words) - scores.unseen_words
    _need(0 <= seen_hits <= seen_words, f"{name}.hits disagrees with unseen_hits")
    negative = any(loss < 0 for loss in (*scores.loss_sums, *scores.prior_sums))
    _need(not negative, f"{name}.loss_sums or prior_sums is negative")
    if cells := scores.confusion:
        known = all(0 <= at < classes for cell in cells for at in cell[:2])
        right = sum(count for label, guess, count in cells if label == guess)
        agrees = (right, sum(cell[2] for cell in cells)) == (sum(hits), sum(words))
        _need(known and agrees, f"{name}.confusion disagrees with the hits or the classes")


def _check_code(code: OnlineCode, examples: int, classes: int | None) -> None:
    words = code.words
    _need(sum(words) == examples and min(words) > 0, "code.words are not train's examples")
    _need(len(code.bits) == len(words), "code.bits needs one value a block")
    _need(classes is None or min(code.bits) >= 0, "code.bits is negative")
