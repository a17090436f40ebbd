"""`probing.interchange`: swapping a label between pairs of inputs, inside a running model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from probing.api.encoder import Encoder
from probing.api.intervention_results import Interchange
from probing.core.interventions import FEWEST_CONTROLS, Direction, Intervention
from probing.core.spec import Fit, content_hash, digest
from probing.corpus.cells import (
    Column,
    Splits,
    cells,
    complete,
    named_columns,
    shared_index,
    split_of_each,
)
from probing.corpus.dataset import Dataset
from probing.corpus.repeats import identities, with_repeats
from probing.encoders.description import all_layers, describe
from probing.encoders.encoder_spec import TextEncoderSpec
from probing.encoders.texts import as_texts, lay_out
from probing.engine.execute import Plan, execute
from probing.engine.question import DRAWS_A_SEED
from probing.engine.values import Seed, Several, Wanted, Whole, chosen_keys
from probing.errors import InputError
from probing.findings import analyse
from probing.findings.names import CALLERS
from probing.interventions.answers import Answer, as_answers
from probing.interventions.behaviour import Behaviour
from probing.interventions.directions import span_of
from probing.interventions.interchange import Interchanger, Pairs
from probing.option_names import advice
from probing.torch_state import one_at_a_time
from probing.training.options import TrainerOptions
from probing.training.steering import layers_for, unit_directions
from probing.training.trained import TrainedProbe

Position = int | Literal["difference"]
Answers = tuple[Answer, Answer]


class _Settings(BaseModel, title="interchange"):
    position: Several[Whole | Literal["difference"]]
    direction: Several[Literal["probe", "means", "trained"]]
    draws: Annotated[Whole, Field(ge=FEWEST_CONTROLS, le=DRAWS_A_SEED)]
    seed: Seed


@advice()
@one_at_a_time()
def interchange(
    base: Column,
    source: Column,
    *,
    model: Any,
    answers: Answers | Sequence[Answers] | None = None,
    behaviour: Behaviour | None = None,
    labels: Column | None = None,
    source_labels: Column | None = None,
    layers: Wanted = "all",
    position: Position | Sequence[Position] = ("difference", -1),
    direction: str | Sequence[str] | TrainedProbe = "probe",
    groups: Column | None = None,
    splits: Splits | None = None,
    draws: int = FEWEST_CONTROLS,
    seed: int = 0,
    **reading: Any,
) -> Interchange:
    """Give each base its source's value along a direction, and see how far the answer follows.

    Args:
        base, source: texts or chats, in pairs that differ in the label and in nothing else.
        model: a Hugging Face name or folder, an `Encoder`, or a loaded model with its `tokenizer`.
        answers: the word that should follow the base and the one that should follow the source,
            once or for each pair. A masked model answers at its mask. By default, the model's own
            distributions after base and source stand for the two answers.
        behaviour: in place of answers, a function of the model's logits for one input and the
            position of its pair, which is higher for a source than for its base.
        labels: the class of each base. With more than two classes, give `source_labels` too. By
            default they are the two `answers`, or else all bases have one and all sources another.
        position: the token to swap: a number from 0, a negative one from the end, or "difference",
            the last token in which a pair differs. Several are each tried.
        direction: "probe", "means" or "trained", which are found on the training pairs; several of
            those; or a linear probe of your own, which is swapped at its own layer.
        groups, splits: one value for each pair. As for `scan`; without splits, 70/15/15.
        draws: the number of controls. `seed` draws them and the split.
        reading: any options of `Encoder`. `cache` keeps results, as for `ablate`.
    """
    probe = direction if isinstance(direction, TrainedProbe) else None
    settings = _Settings(
        position=position, direction="probe" if probe else direction, draws=draws, seed=seed
    )
    columns = named_columns(
        base=base, source=source, labels=labels, source_labels=source_labels, groups=groups,
        splits=splits, answers=answers if getattr(answers, "ndim", 0) == 2 else None,
    )  # fmt: skip
    index, bases = shared_index(dict(columns)), as_texts("base", base)
    texts = [*bases, *as_texts("source", source, len(bases))]
    wanted = _answers(answers, behaviour, len(bases), trained="trained" in settings.direction)
    parts = None if splits is None else split_of_each(splits, len(bases), index)
    dataset = Dataset.of(
        _labels(labels, source_labels, wanted, len(bases)), objective="classes",
        groups=_groups(texts, groups, parts) * 2, splits=parts and parts * 2, seed=settings.seed,
    )  # fmt: skip
    encoder, given = (
        _encoder(model, probe, reading),
        span_of(unit_directions(probe)) if probe else None,
    )
    spec, layers = encoder.spec(TextEncoderSpec), encoder.layers(layers)
    if probe and isinstance(layers, str):
        layers = layers_for(probe, spec.name, None)
    places = describe(spec, chosen_keys(layers, all_layers(spec), spec.name))
    if given is not None and given.shape[1] != places[0].width:
        raise InputError(
            f"the probe reads {given.shape[1]} features, but this model has {places[0].width} there"
        )

    content = digest([dataset.data.digest, lay_out(texts).digest, dataset.examples.classes])
    data = replace(dataset.data, lang=CALLERS, corpus="table", digest=content)
    shared = digest(
        [wanted, bool(behaviour), None if given is None else content_hash(given.numpy())]
    )
    kinds: Sequence[Direction] = ["given"] if probe else settings.direction
    fits = (
        Fit(data, place, seed=settings.seed * DRAWS_A_SEED, task="interchange", intervention=recipe)
        for place, at, kind in product(places, settings.position, kinds)
        for recipe in [Intervention((), str(at), kind, settings.draws, shared)]
    )
    examples = with_repeats(dataset.examples, [identities(texts)])
    run = partial(Interchanger, Pairs(spec, texts, examples, wanted, behaviour, given))
    root, options = (
        None if spec.loaded or behaviour else encoder.folder,
        TrainerOptions(accelerator=spec.device),
    )
    plan = Plan(None, tuple(dict.fromkeys(fits)), options, root, intervener=run)
    return Interchange(analyse(execute(plan)))


def _answers(answers: Any, behaviour: Any, count: int, *, trained: bool) -> list[Answers] | None:
    if behaviour is not None and (answers is not None or not callable(behaviour)):
        raise InputError("give either answers, or a function of (logits, row) as behaviour")
    if answers is None:
        if trained:
            raise InputError('direction="trained" learns to move named answers, so give answers=')
        return None
    rows = np.asarray(answers, object).tolist() if hasattr(answers, "ndim") else answers
    if not (isinstance(rows, list | tuple) and rows and isinstance(rows[0], list | tuple)):
        return [as_answers("answers", rows)] * count
    if len(rows) != count:
        raise InputError(f"answers has {len(rows):,} pairs of answers for {count:,} pairs of texts")
    return [as_answers(f"row {at} of answers", each) for at, each in enumerate(rows)]


def _labels(
    labels: Any, source_labels: Any, answers: list[Answers] | None, count: int
) -> list[Any]:
    """Return the class of each base, and then that of each source."""
    if labels is None:
        if source_labels is not None:
            raise InputError("source_labels needs the bases' labels too")
        if answers and len({*map(frozenset, answers)}) == 1 and len({*answers[0]}) == 2:
            return [
                f"answer {answers[0].index(pair[side]) + 1}" for side in (0, 1) for pair in answers
            ]
        return ["base"] * count + ["source"] * count
    ours = complete("labels", cells("labels", labels, count))
    if source_labels is not None:
        theirs = complete("source_labels", cells("source_labels", source_labels, count))
    elif len(classes := list(dict.fromkeys(ours))) <= 2:
        classes.append(f"not {classes[0]}")
        theirs = [classes[1] if each == classes[0] else classes[0] for each in ours]
    else:
        raise InputError(f"labels has {len(classes)} classes, so give source_labels too")
    for row, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        if one == other:
            raise InputError(f"base and source of row {row} have the same label, {one!r:.40}")
    return [str(each) for each in (*ours, *theirs)]


def _groups(texts: Sequence[str], groups: Any, splits: Sequence[Any] | None) -> list[Any]:
    """Return each pair's group. By default a pair goes with its copies and with its reverse."""
    count = len(texts) // 2
    if groups is not None:
        return cells("groups", groups, count)
    pairs = map(frozenset, zip(texts[:count], texts[count:], strict=True))
    return list(identities(zip(pairs, splits or [None] * count, strict=True)).tolist())


def _encoder(model: Any, probe: TrainedProbe | None, reading: dict[str, Any]) -> Encoder:
    if reading.get("pooling"):
        raise InputError("interchange pools nothing; choose a token with position=")
    read = probe.recipe.representation if probe else None
    if read and read.parts:
        raise InputError("interchange swaps in a whole layer, and this probe reads only some sites")
    same = {key: getattr(read, key) for key in ("site", "final_norm")} if read else {}
    encoder = Encoder.of(model, same | reading | {"pooling": "last"})
    if encoder.untrained:
        raise InputError("interchange needs a trained model")
    return encoder
