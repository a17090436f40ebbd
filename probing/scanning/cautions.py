"""Why a scan's numbers may mislead. Clean data give no line."""

from collections.abc import Iterator

import numpy as np

from probing.corpus.spans import cut_share
from probing.findings import traps
from probing.findings.intervals import SIGNIFICANT
from probing.findings.text import capital, count
from probing.scanning.findings import Findings
from probing.scanning.judged import Judged

FEWEST_NEGATIVES = 100  # below this, 1% false positives is none at all


def cautions(found: Findings) -> list[str]:
    return [capital(line) for line in _cautions(found) if line]


def _cautions(found: Findings) -> Iterator[str | None]:
    examples, test, fit = found.design.examples, found.test, found.best.fit
    information = test.estimates["information"]
    yield from (traps.repeated(examples.facts), traps.unlabelled(examples.facts))
    yield traps.cut_words({"cut": cut_share(found.texts or ())})
    yield traps.too_few(test.evidence)
    if not fit.standardize:
        yield traps.badly_scaled(examples.facts)
    if not np.isfinite(test.estimates["loss"].value):
        yield "the probe diverged on some rows, and has no score."
    if counts := test.evidence.label_counts:
        guesses = found.baselines["prior"].estimates["acc"].value
        yield traps.no_better(test.estimates["acc"].value, guesses, "the majority class")
        yield traps.measurement(examples.classes, test.scores[0].confusion)
        yield _untrained_labels(found) if len(counts) > 1 else None
    else:
        yield traps.no_better_than_the_mean(information.value)
    if fit.probe.strength:
        yield traps.path_end(fit.probe.solver, found.path, information.value)
    if (
        found.p_value > SIGNIFICANT
        and test.shows_information
        and test.evidence.groups < len(test.groups)
    ):
        yield (
            "the probe beats the prior, but so it does on labels shuffled within their groups. "
            "What it reads may belong to the groups, and not to the rows."
        )
    yield _few_negatives("the test set", test)
    for name, each in found.transfer.items():
        yield _few_negatives(name, each.judged)
        if each.repeated > traps.MOST_REPEATED:
            yield f"the probe was trained on {each.repeated:.0%} of the inputs of {name}."
        elif each.shared_groups:
            yield (
                f"the probe was trained on the groups of {each.shared_groups:.0%} of the rows of "
                f"{name}, so its scores there may show memory of those groups."
            )
        if each.unlabelled:
            yield f"left out of {name} as unlabelled: {count(each.unlabelled, 'example')}."


def _untrained_labels(found: Findings) -> str | None:
    design, new = found.design, set[int]()
    for each in design.rounds:
        tested, train = design.rows(each.outer.held_out), design.rows(*each.outer.train)
        new.update(np.setdiff1d(design.examples.labels[tested], design.examples.labels[train]))
    return traps.new_labels([design.examples.classes[label] for label in sorted(new)])


def _few_negatives(name: str, judged: Judged) -> str | None:
    if "recall_at_1pct_fpr" not in judged.estimates:
        return None
    if (negatives := judged.evidence.label_counts[0]) >= FEWEST_NEGATIVES:
        return None
    return (
        f"recall at 1% false positives rests on only {count(negatives, 'negative')} in {name}, too "
        "few to place that threshold."
    )
