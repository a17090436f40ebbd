"""A whole scan, from checked inputs to its findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from probing.corpus.repeats import with_repeats
from probing.corpus.rows import Rows
from probing.errors import InputError
from probing.objectives import Predictions
from probing.scanning.findings import Findings, LayerScores, Transfer
from probing.scanning.layers import Layer
from probing.scanning.search import Search
from probing.scanning.sources import Arrays, Texts, source_of
from probing.scanning.transfer import TransferSet, verdict
from probing.scanning.validation import Validation, p_value
from probing.training.facts import input_facts


def run_scan(
    search: Search, rows: Rows, source: Arrays | Texts, transfer: Mapping[str, TransferSet],
    index: Any, *, untrained: bool,
) -> Findings:  # fmt: skip
    random_layers = source.untrained() if untrained else []
    layers, zeros = source.layers()
    validations = search.validate(layers, "Probing", shuffled=True)
    best = min(layers, key=lambda layer: validations[layer].final.inner_loss)
    chosen, design = validations[best].final, search.design
    if not np.isfinite(chosen.inner_loss):
        raise InputError("every probe diverged; leave standardize on, or use a solved probe")

    learner, train = (
        search.probes(best.representation, best.vectors),
        design.rows(*design.final.outer.train),
    )
    probe = learner.trained(chosen.candidate, train, rows.classes)
    probe.reader = source_of(best)
    probe.trust_remote_code = bool(best.spec and best.spec.trust_remote_code)
    test = search.judge(list(validations.values()))

    baselines = {
        "shuffled labels": search.shuffled(validations),
        "prior": search.judge([search.prior]),
    }
    if zeros := [layer for layer in zeros if layer.model == best.model]:
        known = (
            validations
            if zeros[0] in validations
            else search.validate(zeros, "Layer 0", shuffled=False)
        )
        baselines["layer 0"] = search.judge([known[zeros[0]]])
    if source.texts is not None:
        baselines |= search.surface(source.texts)
    at_random = search.validate(random_layers, "Untrained", shuffled=False)
    if at_random:
        baselines["untrained"] = search.judge(
            [v for x, v in at_random.items() if x.model == best.model]
        )

    elsewhere = {}
    for name, each in transfer.items():
        vectors, repeated = source.elsewhere(name, best, design.examples.rows[train, 0])
        scored = Predictions(probe.outputs(vectors), each.labels)
        judged = search.elsewhere(scored, validations[best], each.rows.group)
        unlabelled = each.rows.total - len(each.rows.kept)
        elsewhere[name] = Transfer(judged, verdict(test.estimates, judged), repeated, unlabelled)

    examples = replace(design.examples, facts=input_facts(learner.workload, best.representation))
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
        baselines=baselines,
        transfer=elsewhere,
    )


def _layer_scores(search: Search, validations: Mapping[Layer, Validation]) -> Sequence[LayerScores]:
    return [
        LayerScores(layer.model, layer.key, fits[own.final.candidate], search.judge([own]))
        for layer, own in validations.items()
        for fits in [search.probes(layer.representation, layer.vectors).fits]
    ]
