"""Choosing each word's label, and naming the labelled data by its content."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from probing.corpus.corpus import MISSING, Corpus
from probing.corpus.examples import Examples
from probing.corpus.settings import TargetSpec
from probing.corpus.spacy_labels import describe_model, spacy_labels
from probing.errors import InputError
from probing.spec import SPLITS, Data, digest

# A label for each word: MISSING if it lacks one, or None for a root, which is skipped by design.
Labels = Sequence[str | None]

log = logging.getLogger(__name__)


def identify(corpus: Corpus, target: TargetSpec) -> Data:
    """What a fit records of its data. Loads no model."""
    content: object
    if target.kind == "spacy_pos":
        labeller = content = describe_model(corpus, target.model)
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
    )


def label(corpus: Corpus, target: TargetSpec, cache: Path) -> Examples:
    """The words that have the target's label, as examples."""
    labels: Labels
    if target.kind == "spacy_pos":
        labels = spacy_labels(corpus, target.model, cache)
        _check_classes(corpus, target, labels)
    else:
        labels = _annotated_labels(corpus, target)
    classes = tuple(sorted(_classes(labels)))
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(classes)}
    word_labels = np.array([numbers.get(name, -1) for name in labels], dtype=np.int64)
    words = np.flatnonzero(word_labels >= 0)
    starts = np.array(corpus.starts)
    sentences = np.searchsorted(starts, words, side="right") - 1
    rows = [words]
    if target.kind == "deprel":
        # IDs were checked to count the syntactic words from 1.
        ids = np.array([int(corpus.columns["head"][word]) for word in words])
        rows.append(starts[sentences] + ids - 1)
    seen: dict[str, int] = {}
    forms = [seen.setdefault(form, len(seen)) for sentence in corpus.words for form in sentence]
    spans = {split: corpus.span(split) for split in SPLITS}
    examples = Examples(
        classes=classes,
        labels=word_labels[words],
        rows=np.stack(rows, axis=1),
        sentences=sentences,
        splits={
            split: slice(*np.searchsorted(words, [span.start, span.stop]).tolist())
            for split, span in spans.items()
        },
        forms=np.array(forms, dtype=np.int64),
        unlabelled={split: labels[span].count(MISSING) for split, span in spans.items()},
    )
    _warn(f"{corpus.name}, target {target.name}", examples)
    return examples


def _annotated_labels(corpus: Corpus, target: TargetSpec) -> Labels:
    name = "feats" if target.kind == "feature" else target.column or target.kind
    column = _column(corpus, target, name)
    labels: Labels = column
    if target.kind == "feature":
        values = {feats: _features(feats).get(str(target.feature), MISSING) for feats in {*column}}
        labels = [values[feats] for feats in column]
    elif target.kind == "deprel":
        labels = list(map(_relation, column, _column(corpus, target, "head")))
        column = [MISSING if label == MISSING else name for label in labels]
    _check_classes(corpus, target, labels)
    if corpus.kind == "columns":
        _check_column_order(corpus, name, column)
    if not target.partial:
        _check_coverage(corpus, name, column)
    return labels


def _column(corpus: Corpus, target: TargetSpec, name: str) -> Sequence[str]:
    if name not in corpus.columns:
        raise InputError(
            f"target={target.kind} reads the column {name}, but {corpus.name} has "
            f"{', '.join(corpus.columns) or 'only words'}; "
            "choose one with target=column target.column=NAME"
        )
    return corpus.columns[name]


def _features(feats: str) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in feats.split("|") if "=" in pair)


def _relation(deprel: str, head: str) -> str | None:
    if head == "0" or deprel == "root":
        return None
    return MISSING if head == MISSING else deprel


def _classes(labels: Labels) -> set[str]:
    return {name for name in set(labels) if name is not None and name != MISSING}


def _check_classes(corpus: Corpus, target: TargetSpec, labels: Labels) -> None:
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


def _warn(subject: str, examples: Examples) -> None:
    if any(examples.unlabelled.values()):
        counts = ", ".join(f"{count:,} in {split}" for split, count in examples.unlabelled.items())
        log.warning("%s: words without a label are context only: %s", subject, counts)
    spellings = Counter(name.casefold() for name in examples.classes)
    if alike := [name for name in examples.classes if spellings[name.casefold()] > 1]:
        log.warning("%s: these differ only in case, yet are separate classes: %s", subject, alike)
    untrained = examples.label_counts("train") == 0
    for split in SPLITS[1:]:
        found = examples.label_counts(split) * untrained
        if found.any():
            names = ", ".join(f"{examples.classes[i]} ({found[i]})" for i in np.flatnonzero(found))
            log.warning("%s: labels in %s but not in train are scored: %s", subject, split, names)
