"""A scan's figure: scores by layer, with their intervals and the baselines."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from probing.analysis.report.chart import axis_label
from probing.analysis.report.drawing import COLOURS, MARKERS, MAX_TICKS, house_style
from probing.grouping import group_by
from probing.scanning.findings import Findings, LayerScores

CAPTION = "Held-out scores by layer. Bands are 95% intervals, and a star marks the best layer."
_MODELS = [COLOURS[at] for at in (4, 5, 3, 6, 1, 2)]
_BASELINES = {
    "prior": ("#000000", ":"),
    "shuffled labels": ("#777777", "-."),
    "length": (COLOURS[6], (0, (6, 2))),
    "bag of words": (COLOURS[1], (0, (2, 1))),
    "layer 0": (COLOURS[2], (0, (5, 1, 1, 1, 1, 1))),
}


class ShownFigure(Figure):
    """A notebook shows it without pyplot, whose global state a library should leave alone."""

    def _repr_png_(self) -> bytes:
        return self.as_bytes("png")

    def as_bytes(self, kind: str) -> bytes:
        content = io.BytesIO()
        with house_style():
            self.savefig(content, format=kind, dpi=140)
        return content.getvalue()


def draw(found: Findings) -> ShownFigure:
    with house_style():
        figure = ShownFigure(figsize=(9.6, 4.1), layout="constrained")
        for at, name in enumerate((found.score, "information"), 1):
            _panel(axes := figure.add_subplot(1, 2, at), found, name)
        handles, labels = axes.get_legend_handles_labels()
        title = "Bands are 95% intervals"
        figure.legend(
            handles, labels, loc="outside lower center", ncols=4, frameon=False, title=title
        )
    return figure


def _panel(axes: Axes, found: Findings, name: str) -> None:
    keys = list(dict.fromkeys(layer.key for layer in found.layers))
    numbered = all(isinstance(key, int) for key in keys)
    places = {key: key if numbered and isinstance(key, int) else at for at, key in enumerate(keys)}

    def curve(layers: Sequence[LayerScores], at: int, label: str, **look: Any) -> None:
        x, colour = [places[layer.key] for layer in layers], _MODELS[at % len(_MODELS)]
        own = [layer.judged.estimates[name] for layer in layers]
        y, low, high = np.array([(each.value, each.low, each.high) for each in own]).T
        # matplotlib hides a label that starts with an underscore.
        axes.plot(
            x, y, color=colour, marker=MARKERS[at % 9], markersize=3.5, label=f" {label}", **look
        )
        if len(x) > 1:
            axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)
        else:
            axes.vlines(x, low, high, color=colour)

    untrained = group_by(found.untrained, lambda layer: layer.model)
    for at, (model, layers) in enumerate(group_by(found.layers, lambda x: x.model).items()):
        curve(layers, at, model or "probe")
        if model in untrained:
            curve(
                untrained[model], at, f"{model}, untrained", linestyle="--", markerfacecolor="none"
            )
    best = found.best.judged.estimates[name].value
    axes.plot(places[found.best.key], best, "*", color="black", markersize=11)
    for baseline, (colour, dashes) in _BASELINES.items():
        if baseline in found.baselines and not (baseline == "layer 0" and 0 in keys):
            value = found.baselines[baseline].estimates[name].value
            axes.axhline(value, color=colour, linestyle=dashes, linewidth=1.2, label=baseline)
    if numbered:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        shown = keys[:: -(-len(keys) // MAX_TICKS)]
        labels = ["" if key is None else str(key) for key in shown]
        axes.set_xticks([places[key] for key in shown], labels, rotation=30, ha="right")
    axes.set(xlabel="layer", ylabel=axis_label(name, "nats"))
    axes.grid(axis="y")
