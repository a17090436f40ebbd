"""Choosing each word's label, and naming the labelled data by its content."""

import logging
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from probing.core.examples import Examples, Ints, Labels
from probing.core.objectives import OBJECTIVES
from probing.core.objectives.label_sets import column_names
from probing.core.objectives.trees import PLACE
from probing.core.spec import SPLITS, Data, content_hash, digest
from probing.corpus.label_values import IGNORED, marks_ignored, warn_of_strays
from probing.corpus.repeats import identities, with_repeats
from probing.corpus.treebanks.corpus import MISSING, Corpus
from probing.corpus.treebanks.derived_labels import (
    depths,
    describe_model,
    entities_of,
    spacy_labels,
    tree_labels,
)
from probing.corpus.treebanks.settings import TargetSpec
from probing.corpus.treebanks.word_forms import blank_share
from probing.errors import InputError
from probing.printable import visible

# A label for each word: MISSING if it lacks one, or None for a root, which is skipped by design.
WordLabels = Sequence[str | tuple[str, ...] | None]

_NAMED = 5  # labels that a warning spells out; lemmas would fill the screen

log = logging.getLogger(__name__)


def units_of(corpus: Corpus, target: TargetSpec) -> Corpus:
    """Return the corpus of whatever this target labels: its own words, or spans of them."""
    if target.kind != "entities":
        return corpus
    (name,) = target.columns
    return entities_of(corpus, name, _column(corpus, target, name))


def identify(corpus: Corpus, target: TargetSpec) -> Data:
    """Return what a fit records of its data, without loading a model."""
    content: object
    if target.kind == "spacy_pos":
        labeller = content = describe_model(corpus, target.model)
    elif target.of_trees:
        labeller, content = corpus.labeller, [*map(content_hash, _trees(corpus, target))]
    else:
        labeller = corpus.labeller
        heads = _column(corpus, target, "head") if target.kind == "deprel" else None
        content = [_annotated_labels(corpus, target), heads]
    return Data(
        lang=corpus.name,
        corpus=corpus.kind,
        target=target.name,
        digest=digest([corpus.words_digest, corpus.sizes, content]),
        labeller=labeller,
        split_seed=corpus.split_seed,
        objective=target.labels_are,
    )


def label(corpus: Corpus, target: TargetSpec, cache: Path) -> Examples:
    """Return the words that have the target's label, as examples."""
    words, classes, encoded, skipped = _labelled_words(corpus, target, cache)
    starts = np.array(corpus.starts)
    sentences = np.searchsorted(starts, words, side="right") - 1
    rows = [words]
    if target.kind == "deprel":
        # IDs were checked to count the syntactic words from 1.
        ids = np.array([int(corpus.columns["head"][word]) for word in words])
        rows.append(starts[sentences] + ids - 1)
    spans = {split: corpus.span(split) for split in SPLITS}
    examples = Examples(
        classes=classes,
        labels=encoded,
        rows=np.stack(rows, axis=1),
        sentences=sentences,
        splits={
            split: slice(*np.searchsorted(words, [span.start, span.stop]).tolist())
            for split, span in spans.items()
        },
        forms=identities(form for sentence in corpus.words for form in sentence),
        unlabelled={split: int(skipped[span].sum()) for split, span in spans.items()},
        facts={name: value for name, value in _facts(corpus, target).items() if value},
        spellings=[*chain.from_iterable(corpus.words)] if target.kind == "tree_distance" else None,
    )
    _warn(corpus, target, examples)
    sentences_read = [s.text for s in corpus.written] if corpus.of_spans else corpus.words
    return with_repeats(examples, [np.repeat(identities(sentences_read), np.diff(starts))])


def _labelled_words(
    corpus: Corpus, target: TargetSpec, cache: Path
) -> tuple[Ints, tuple[str, ...], Labels, NDArray[np.bool_]]:
    """Return the labelled words, the classes, the labels, and which of all words lack a label."""
    if target.of_trees:
        words, trees = _trees(corpus, target)
        return words, (target.name,), trees, ~np.isin(np.arange(corpus.starts[-1]), words)
    labels: WordLabels
    if target.kind == "spacy_pos":
        labels = spacy_labels(corpus, target.model, cache)
        _check_classes(corpus, target, labels)
    else:
        labels = _annotated_labels(corpus, target)
    words = np.flatnonzero([label not in (None, MISSING) for label in labels])
    values = [labels[at] for at in words.tolist()]
    missing = np.array([label == MISSING for label in labels])
    classes, encoded = OBJECTIVES[target.labels_are].encode(values, target.name)
    if len(target.columns) > 1:
        classes = column_names(target.columns, values, target.labels_are)
    return words, classes, encoded, missing


def _trees(corpus: Corpus, target: TargetSpec) -> tuple[Ints, Labels]:
    _column(corpus, target, "head")
    words, labels = tree_labels(corpus)
    for split in SPLITS:
        own = slice(*words.searchsorted([corpus.span(split).start, corpus.span(split).stop]))
        if not labels[own, PLACE].any():
            raise InputError(
                f"no sentence of the {split} split of {corpus.name} has a whole tree of two words "
                "or more; choose another treebank"
            )
    return words, labels


def _facts(corpus: Corpus, target: TargetSpec) -> dict[str, float]:
    columns = [corpus.columns[name] for name in target.columns]
    ignored = sum(column.count(str(IGNORED)) for column in columns if _marks_ignored(column))
    if corpus.of_spans:
        return {}
    return {"ignored": ignored, "blank": blank_share(corpus.words)}


def _annotated_labels(corpus: Corpus, target: TargetSpec) -> WordLabels:
    source = {"feature": "feats", "depth": "head"}.get(target.kind, target.kind)
    name, *further = target.columns or [source]
    column = _column(corpus, target, name)
    labels: WordLabels = column
    if further:
        rows = zip(column, *(_column(corpus, target, each) for each in further), strict=True)
        labels = [MISSING if MISSING in row else row for row in rows]
    elif target.kind == "feature":
        values = {feats: _features(feats).get(str(target.feature), MISSING) for feats in {*column}}
        labels = [values[feats] for feats in column]
    elif target.kind == "depth":
        labels = depths(corpus)
    elif target.kind == "deprel":
        labels = list(map(_relation, column, _column(corpus, target, "head")))
        column = [MISSING if label == MISSING else name for label in labels]
    _check_classes(corpus, target, labels)
    if corpus.kind == "columns" and target.labels_are == "classes":
        _check_column_order(corpus, name, column)
    if not target.partial:
        _check_coverage(corpus, name, column)
    return labels


def _marks_ignored(column: Sequence[str]) -> bool:
    return marks_ignored(float(cell) for cell in set(column) if re.fullmatch(r"-\d+\.?\d*", cell))


def _column(corpus: Corpus, target: TargetSpec, name: str) -> Sequence[str]:
    if name not in corpus.columns:
        raise InputError(
            f"target={target.kind} reads the column {name}, but {corpus.name} has "
            f"{', '.join(corpus.columns) or 'only words'}; "
            "choose one with target=column target.column=NAME"
        )
    column = corpus.columns[name]
    if name in target.columns and _marks_ignored(column):
        return [MISSING if cell == str(IGNORED) else cell for cell in column]
    return column


def _features(feats: str) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in feats.split("|") if "=" in pair)


def _relation(deprel: str, head: str) -> str | None:
    if head == "0" or deprel == "root":
        return None
    return MISSING if head == MISSING else deprel


def _classes(labels: WordLabels) -> set[str | tuple[str, ...]]:
    return {name for name in set(labels) if name is not None and name != MISSING}


def _check_classes(corpus: Corpus, target: TargetSpec, labels: WordLabels) -> None:
    classes = {split: _classes(labels[corpus.span(split)]) for split in SPLITS}
    if empty := [split for split in SPLITS if not classes[split]]:
        where = "" if len(empty) == len(SPLITS) else f"the {' or '.join(empty)} split of "
        way_out = "choose another target"
        if target.kind == "feature" and not where:
            names = {name for feats in set(corpus.columns["feats"]) for name in _features(feats)}
            way_out = f"its features are: {', '.join(sorted(names)) or 'none'}"
        elif where:
            way_out += ", or more sentences if corpus.max_sentences is set"
        raise InputError(f"no word of {where}{corpus.name} has the label {target.name}; {way_out}")
    if len(only := _classes(labels)) == 1:
        raise InputError(
            f"{target.name} has only one class in {corpus.name}, {only.pop()}, so a probe has "
            "nothing to tell apart; choose another target"
        )
    if target.labels_are not in OBJECTIVES:
        raise InputError(f"target.objective should be one of {', '.join(OBJECTIVES)}")
    objective = OBJECTIVES[target.labels_are]
    objective.encode(sorted(only), target.name)  # so that a bad value stops the run before any work
    seen, train = objective.encode(sorted(classes["train"]), target.name)
    if fault := objective.fault(train, seen):
        raise InputError(f"{corpus.name}, target {target.name}: {fault}")


def _check_column_order(corpus: Corpus, name: str, column: Sequence[str]) -> None:
    forms = {form for sentence in corpus.words for form in sentence}
    # The floor spares tiny files, which may well have fewer forms than a tag set has tags.
    if (labels := len(set(column))) > max(len(forms), 50):
        raise InputError(
            f"{corpus.name} has {labels:,} different values of {name} but only {len(forms):,} "
            f"different words, such as {min(forms)!r}; give corpus.columns in the files' order"
        )


def _check_coverage(corpus: Corpus, name: str, column: Sequence[str]) -> None:
    """Refuse splits that are annotated so unevenly that they hold different kinds of words."""
    parts = {split: column[corpus.span(split)] for split in SPLITS}
    shares = {split: 1 - part.count(MISSING) / len(part) for split, part in parts.items()}
    least, most = min(SPLITS, key=shares.__getitem__), max(SPLITS, key=shares.__getitem__)
    # The second bound spares sparse columns, whose shares differ by chance.
    if shares[least] < shares[most] / 2 and shares[most] - shares[least] > 0.25:
        raise InputError(
            f"{corpus.name} gives {name} for {shares[most]:.0%} of the words of {most}, but only "
            f"{shares[least]:.0%} of {least}, so a part seems not to be annotated. "
            "Complete it, or set target.partial=true to use the labelled words alone"
        )


def _warn(corpus: Corpus, target: TargetSpec, examples: Examples) -> None:
    subject = f"{corpus.name}, target {target.name}"
    if any(examples.unlabelled.values()):
        counts = ", ".join(f"{count:,} in {split}" for split, count in examples.unlabelled.items())
        log.warning("%s: words without a label are context only: %s", subject, counts)
    if target.labels_are != "classes":
        return
    warn_of_strays(subject, examples.classes, examples.labels)
    untrained = examples.label_counts("train") == 0
    for split in SPLITS[1:]:
        found = examples.label_counts(split) * untrained
        if total := int(np.count_nonzero(found)):
            commonest = np.argsort(-found, kind="stable")[: min(total, _NAMED)]
            names = ", ".join(f"{visible(examples.classes[i])} ({found[i]})" for i in commonest)
            if total > _NAMED:
                names += f", and {total - _NAMED:,} more"
            log.warning("%s: labels in %s but not in train are scored: %s", subject, split, names)
