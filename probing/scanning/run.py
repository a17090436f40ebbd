"""A whole scan, from checked inputs to its findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from probing.core.examples import Ints
from probing.core.objectives import Predictions
from probing.core.spec import Erasure
from probing.corpus.repeats import with_repeats
from probing.corpus.rows import Rows
from probing.corpus.spans import Spanned
from probing.errors import InputError
from probing.findings.erasures import RANDOM, UNTOUCHED
from probing.findings.text import capital
from probing.scanning import baselines
from probing.scanning.findings import Findings, LayerScores, Rival, Transfer
from probing.scanning.judged import Judged
from probing.scanning.layers import Layer
from probing.scanning.search import Search
from probing.scanning.sources import Arrays, Texts, source_of
from probing.scanning.transfer import TransferSet, verdict
from probing.scanning.validation import Validation, chosen_by_round, p_value
from probing.training.facts import input_facts

DATA_SET = "data set"  # the first level of the index, where several were joined


def run_scan(
    search: Search, rows: Rows, source: Arrays | Texts, transfer: Mapping[str, TransferSet],
    index: Any, *, untrained: bool, erasure: Erasure | None,
) -> Findings:  # fmt: skip
    without = cache(lambda layer: layer.without(erasure))  # layer 0 may be among the layers
    random_layers = list(map(without, source.untrained())) if untrained else []
    untouched, zeros = source.layers()
    layers, zeros = list(map(without, untouched)), list(map(without, zeros))
    validations = search.validate_layers(layers, "Probing", shuffled=True)
    best = min(layers, key=lambda layer: validations[layer].final.inner_loss)
    chosen, design = validations[best].final, search.design
    if not np.isfinite(chosen.inner_loss):
        raise InputError("every probe diverged; leave standardize on, or use a solved probe")

    learner, train = search.probes(best), design.rows(*design.final.outer.train)
    probe = learner.trained(chosen.candidate, train, rows.classes)
    probe.reader = source_of(best)
    if best.spec:
        probe.trust_remote_code = best.spec.trust_remote_code
        probe.reader_device = best.spec.device
        probe.reader_options = best.spec.model_dump(include={"device_map", "batch_size"})
    test = search.judge(*validations.values())

    rivals = {
        "shuffled labels": baselines.shuffled_labels(search, validations),
        "prior": search.judge(search.prior),
    }
    if zeros := [layer for layer in zeros if layer.model == best.model]:
        rivals["layer 0"] = baselines.layer_zero(search, zeros[0], validations)
    if source.texts is not None:
        own = [" | ".join(t.words) if isinstance(t, Spanned) else t for t in source.texts]
        rivals["length"] = baselines.length(search, own)
        rivals["bag of words"] = baselines.bag_of_words(search, own)
    if at_random := search.validate_layers(random_layers, "Untrained"):
        alike = (own for layer, own in at_random.items() if layer.model == best.model)
        rivals["untrained"] = search.judge(*alike)

    elsewhere = {}
    for name, each in transfer.items():
        vectors, repeated = source.elsewhere(name, best, design.examples.rows[train, 0])
        scored = Predictions(probe.outputs(vectors), each.labels)
        judged = search.judge_elsewhere(scored, validations[best], each.rows.group)
        unlabelled = each.rows.total - len(each.rows.kept)
        elsewhere[name] = Transfer(
            judged, verdict(test.estimates, judged), repeated, each.shared_groups, unlabelled
        )

    examples = replace(
        design.examples, facts=input_facts(learner.workload, best.representation.untouched())
    )
    scores, losses = (
        _layer_scores(search, validations),
        chosen.inner_losses / len(chosen.inner.labels),
    )
    return Findings(
        rows=rows,
        design=replace(design, examples=with_repeats(examples, source.identities())),
        texts=source.texts,
        index=index,
        layers=scores,
        untrained=_layer_scores(search, at_random),
        best=scores[layers.index(best)],
        test=test,
        path={
            fit.probe.strength or 0.0: loss for fit, loss in zip(learner.fits, losses, strict=True)
        },
        probe=probe,
        p_value=p_value(list(validations.values()), search.prior),
        shuffles=len(search.shuffles),
        baselines=rivals,
        transfer=elsewhere,
        unerased=_unerased(search, untouched, erasure) if erasure else {},
        by_set=_by_set(test, index, design.examples.rows[design.tested, 0]),
        attention=_attention(search, validations) if best.representation.by_token else [],
    )


def _by_set(test: Judged, index: Any, rows: Ints) -> dict[str, Judged]:
    if index is None or index.names[0] != DATA_SET:
        return {}
    names = index.get_level_values(0)[rows]
    return {name: test.only(names == name) for name in index.unique(0) if name in names}


def _attention(search: Search, validations: Mapping[Layer, Validation]) -> list[Any]:
    """By the very probes that were scored, which their recipes give again."""
    design, layer_of = search.design, {own: layer for layer, own in validations.items()}
    examples, found = design.examples, dict[int, Any]()
    for at, chosen in enumerate(chosen_by_round(list(layer_of))):
        layer, trial = layer_of[chosen], design.rounds[at].outer
        train, tested = design.rows(*trial.train), design.rows(trial.held_out)
        probe = search.probes(layer).trained(chosen.rounds[at].candidate, train, examples.classes)
        weights = probe.attention(layer.vectors[examples.rows[tested, 0]])
        found |= zip(tested.tolist(), weights, strict=True)
    return [found[example] for example in design.tested.tolist()]


def _unerased(search: Search, layers: Sequence[Layer], erasure: Erasure) -> dict[str, Rival]:
    at_random, found = replace(erasure, seed=search.shuffles[0]), {}
    for name, other in (UNTOUCHED, None), (RANDOM, at_random):
        validations = search.validate_layers([x.without(other) for x in layers], capital(name))
        found[name] = Rival(search.judge(*validations.values()), _layer_scores(search, validations))
    return found


def _layer_scores(search: Search, validations: Mapping[Layer, Validation]) -> Sequence[LayerScores]:
    return [
        LayerScores(
            layer.model, layer.key, search.fits(layer)[own.final.candidate], search.judge(own)
        )
        for layer, own in validations.items()
    ]
