"""Short names that still tell apart everything in one analysis."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeVar

from probing.core.records import Result
from probing.core.solvers import SOLVERS, is_stepped
from probing.core.spec import (
    ADAM,
    DIFFERENCE,
    EVERY_TOKEN,
    MLP,
    REPLY_TOKENS,
    TOKENS,
    Data,
    Fit,
    Optimizer,
    Probe,
    Representation,
)
from probing.findings.models import models_of, place
from probing.findings.settings import Draw, Setting
from probing.findings.text import joined, layer_runs
from probing.grouping import group_by

Thing = TypeVar("Thing", Data, Representation)

_DIGEST = re.compile("[0-9a-f]{32,}")
CALLERS = "Your"  # the `lang` of texts that were given in Python
NO_TITLE = "your data"  # what those are called, where they must be called something
FILE = "file"  # the entry of a result's provenance that names the file they came from, if any
LANGUAGES = {"en": "English", "fr": "French", "es": "Spanish"}
NICKNAMES = {"google-bert/bert-base-multilingual-cased": "mBERT"}
_POOLINGS = {
    DIFFERENCE: "first difference",
    TOKENS: "learned pooling",
    EVERY_TOKEN: "every token",
    REPLY_TOKENS: "every token of the last reply",
}
TARGETS = {
    "upos": "part of speech",
    "spacy_pos": "part of speech",
    "xpos": "fine part of speech",
    "deprel": "dependency relation",
    "entities": "entity type",
    "depth": "tree depth",
    "tree_distance": "tree distance",
    "tree_depth": "tree norm",
}


class Names:
    """The names of all data sets and models: as keys for CSV files, and as titles for readers."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.summaries = {result.fit.data: result.summary for result in results}
        details: list[Callable[[Data], str]] = [
            lambda data: f"{self.summaries[data].train.sentences:,} training sentences",
            lambda data: data.labeller and f"labels by {data.labeller}",
            lambda data: "" if data.split_seed is None else f"split seed {data.split_seed}",
            lambda data: f"as {data.objective}",
            lambda data: f"F1 without {joined(data.f1_without)}" if data.f1_without else "",
            lambda data: f"{data.folds} folds" if data.folds else "",
            *_each_field(Data, but=("digest",)),
            lambda data: f"digest {data.digest[:8]}",
            lambda data: data.digest,
        ]
        self.data = _distinct(self.summaries, _data_key, *details)
        tagged = {data.lang for data in self.summaries if data.target == "spacy_pos"}
        # probing-scan gives its rows to the Python call, and notes their file in each result.
        self.file = {r.fit.data: r.provenance[FILE] for r in results if FILE in r.provenance}
        title = partial(_title, tagged=tagged, files=self.file)
        if len(self.summaries) > 1 and all(map(is_callers, self.summaries)):
            title = partial(target_name)  # several labels of one call
        self.title = _distinct(self.summaries, title, lambda data: data.corpus, *details)
        # Where several data sets have the same kind of label, a table says so once.
        target, *others = {
            "" if is_callers(d) or d.corpus == "synthetic" else target_name(d)
            for d in self.summaries
        } or {""}
        self.target = "" if others or len(self.summaries) == 1 else target
        self.short = {
            d: name.replace(f" {self.target}", "", bool(self.target))
            for d, name in self.title.items()
        }
        fits = {(r.fit.data, v) for r in results for v in (r.fit.representation, r.fit.baseline)}
        self.representation = _representations({v for _, v in fits if v}, _representation)
        self.model_of = models_of((data, vectors) for data, vectors in fits if vectors)
        models = set(self.model_of.values())
        one_seed = len({model.untrained_seed for model in models} - {None}) == 1
        self.model = _representations(models, partial(_model, seeds=not one_seed))
        controls = {result.fit.task_seed for result in results if not result.ablated} - {None}
        self._several_draws = len(controls) > 1
        # What a reader should call the loss by which layers and probes were chosen.
        in_folds = self.summaries and all(data.folds for data in self.summaries)
        self.dev_loss = "cross-validated loss" if in_folds else "dev loss"

    def layers(self, data: Data, found: Iterable[Representation]) -> str:
        """Name some layers with their models, as in "gpt2 layers 0-3, 7"."""
        return joined(
            f"{self.model[model]} {layer_runs(list(layers)) if layers else ''}".strip()
            for model, own in group_by(found, self.model_of.__getitem__).items()
            for layers in [{place(data, vectors).layer for vectors in own} - {None}]
        )

    def on(self, data: Data) -> str:
        """Return " on English", say, to end a phrase. With only one data set, return nothing."""
        return f" on {self.short[data]}" if len(self.title) > 1 else ""

    def vectors(self, fit: Fit) -> str:
        return self.layers(fit.data, [fit.representation])

    def draw(self, draw: Draw) -> str:
        """Name the controls by their unit, and by their seeds where there is more than one."""
        seeds = f"{'seeds' if draw.seeds[1:] else 'seed'} {', '.join(map(str, draw.seeds))}"
        return (draw.unit or "no") + (f" ({seeds})" if self._several_draws and draw.seeds else "")

    def controls(self, draw: Draw) -> str:
        return f"{self.draw(draw)} controls"

    def source(self, setting: Setting) -> str:
        """Name a setting's data and representation for a reader."""
        return f"{self.title[setting.fit.data]}, {self.vectors(setting.fit)}"

    def key(self, fit: Fit) -> str:
        """Name a fit's data and representation for a file's name."""
        return f"{self.data[fit.data]}, {self.representation[fit.representation]}"

    def group(self, setting: Setting) -> str:
        return f"{self.source(setting)}, {self.controls(setting.draw)}"


def shape_name(probe: Probe) -> str:
    if not SOLVERS[probe.solver].stepped:
        return probe.solver
    if probe.rank:
        return f"{probe.solver} of rank {probe.rank}"
    size = f"{probe.layers}x{probe.width}"
    if probe.target == MLP:
        pooling = f" with {probe.solver}" if SOLVERS[probe.solver].pools else ""
        return (size if probe.layers else "linear") + pooling + _custom(probe, MLP)
    return ((size if probe.layers or probe.width else "") + _custom(probe, MLP)).strip()


def budget_name(max_steps: int | None) -> str:
    return "unlimited steps" if max_steps is None else f"{max_steps:,} steps"


def recipe_name(fit: Fit) -> str:
    """Name a probe and its training, spelling out whatever is unusual."""
    if not is_stepped(fit):
        probe = fit.probe
        strength = (
            f", {SOLVERS[probe.solver].strength} {probe.strength:.6g}" if probe.strength else ""
        )
        if probe.path:
            name, path = SOLVERS[probe.solver].strength, sorted(probe.path)
            strength = f", {name} {path[0]:.6g}" + (f" to {path[-1]:.6g}" if path[1:] else "")
        return shape_name(probe) + strength + ("" if fit.standardize else ", not standardised")
    return ", ".join([shape_name(fit.probe), f"lr {fit.optimizer.lr:.12g}", *regime(fit)])


def regime(fit: Fit, *, decay: bool = True, budget: bool = True) -> list[str]:
    parts = [
        f"decay {fit.optimizer.weight_decay:.12g}" if decay and fit.optimizer.weight_decay else "",
        budget_name(fit.max_steps) if budget else "",
        f"patience {fit.patience}" if fit.patience != Fit.patience else "",
        f"batch {fit.batch_size}" if fit.batch_size != Fit.batch_size else "",
        f"least gain {fit.least_gain:g}" if budget and fit.least_gain else "",
        "" if fit.standardize else "not standardised",
        "" if fit.centred else "not centred",
        _custom(fit.optimizer, ADAM).strip(),
    ]
    return [part for part in parts if part]


def _custom(part: Probe | Optimizer, usual: str) -> str:
    details = [
        part.target if part.target != usual else "",
        part.options if part.options != "{}" else "",
        part.source and f"code {part.source[:8]}",
    ]
    return "".join(f" {detail}" for detail in details if detail)


def target_name(data: Data) -> str:
    return label_name(data.target)


def known_target(data: Data) -> str:
    """Name the labels if they are of a kind that treebanks have, such as part of speech."""
    return target_name(data) if data.target in TARGETS else ""


def label_name(target: str) -> str:
    kind, _, detail = target.partition(":")
    return TARGETS.get(kind, detail if kind in ("column", "feature") and detail else target)


def corpus_name(lang: str) -> str:
    return "+".join(LANGUAGES.get(each, each.removeprefix("UD_")) for each in lang.split("+"))


def is_callers(data: Data) -> bool:
    """Return whether the data were given in Python, and so have no name."""
    return data.corpus == "arrays" or data.lang == CALLERS


def _data_key(data: Data) -> str:
    tested = data.tested_on and f" to {data.tested_on}"
    return f"{data.lang}{tested} {data.target} ({data.corpus})"


def _title(data: Data, tagged: set[str], files: Mapping[Data, str]) -> str:
    """Name a data set for a reader. `tagged` are the languages that spaCy has labelled too."""
    if is_callers(data):
        return files.get(data, NO_TITLE)
    if data.corpus == "synthetic":
        return f"synthetic ({data.lang})"
    corpus = " to ".join(map(corpus_name, filter(None, (data.lang, data.tested_on))))
    gold = data.target == "upos" and data.lang in tagged and not data.labeller
    holds = {"sample": data.corpus == "sample", "spaCy": data.target == "spacy_pos", "gold": gold}
    aside = ", ".join(word for word in holds if holds[word])
    return f"{corpus} {target_name(data)}" + (f" ({aside})" if aside else "")


def _representations(
    found: set[Representation], name: Callable[[Representation], str]
) -> dict[Representation, str]:
    kinds = {type(vectors) for vectors in found}
    said_elsewhere = ("revision", "revision_name", "mix")
    return _distinct(
        found,
        name,
        lambda vectors: vectors.encoder,
        lambda vectors: pooling_name(vectors.pooling),
        lambda vectors: "after a start token" if vectors.bos else "",
        lambda vectors: "first position left out" if vectors.skips_first else "",
        lambda vectors: "truncated" if vectors.truncate else "",
        *(say for kind in kinds for say in _each_field(kind, but=said_elsewhere)),
        lambda vectors: f"as many as {vectors.erased.name}" if vectors.erased else "",
        lambda vectors: f"draw {vectors.erased.seed}" if vectors.erased else "",
        lambda vectors: f"labels {vectors.erased.digest[:8]}" if vectors.erased else "",
        lambda vectors: f"revision {vectors.revision[:8]}",
        lambda vectors: vectors.revision,
    )


def pooling_name(pooling: str) -> str:
    return _POOLINGS.get(pooling, pooling and f"{pooling} pooling")


def short_name(model: str) -> str:
    return model.rstrip("/").rsplit("/", 1)[-1]


def at_revision(model: str, revision: str | None) -> str:
    """Name a model with the branch or tag that the user wrote, as in pythia-70m@step1000."""
    return f"{model}@{revision}" if revision else model


def _model(model: Representation, *, seeds: bool) -> str:
    known = replace(model, encoder=NICKNAMES.get(model.encoder, model.encoder))
    return _representation(known, seeds=seeds)


def _representation(vectors: Representation, *, seeds: bool = True) -> str:
    if not vectors.encoder:
        return f"random vectors of width {vectors.width}"
    name = at_revision(short_name(vectors.encoder), vectors.revision_name)
    if vectors.untrained_seed is not None:
        name += f" (untrained, seed {vectors.untrained_seed})" if seeds else " (untrained)"
    name += " (layer mix)" if vectors.mix else ""
    if vectors.erased:
        name += f" (without {label_name(str(vectors.erased))})"
    return name if vectors.layer is None else f"{name} layer {vectors.layer}"


def further_fields(vectors: Representation, but: Sequence[str]) -> list[str]:
    """Describe in words each field of a representation that does not have its default."""
    return [said for say in _each_field(type(vectors), but) if (said := say(vectors))]


def _each_field(kind: Any, but: Sequence[str]) -> Iterator[Callable[[Any], str]]:
    """Yield a function for each field of a dataclass, which describes an unusual value."""

    def say(name: str, default: object, thing: Any) -> str:
        value, words = getattr(thing, name), name.replace("_", " ")
        if value == default or isinstance(value, bool):
            return "" if value == default else words if value else f"no {words}"
        value = "; ".join(map(str, value)) if name == "parts" else value
        return f"{words} {str(value)[:8] if _DIGEST.fullmatch(str(value)) else value}"

    return (partial(say, each.name, each.default) for each in fields(kind) if each.name not in but)


def _distinct(
    things: Iterable[Thing], name: Callable[[Thing], str], *details: Callable[[Thing], str]
) -> dict[Thing, str]:
    """Add to each name only the details that separate it from its namesakes."""
    names = {thing: name(thing) for thing in things}
    for detail in details:
        for namesakes in group_by(names, names.__getitem__).values():
            if len({detail(thing) for thing in namesakes}) > 1:
                for thing in filter(detail, namesakes):
                    names[thing] += f" [{detail(thing)}]"
    return names
