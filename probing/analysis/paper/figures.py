"""Which of the paper's nine figures a chart stands for, and how to get those that are missing."""

import re
from collections.abc import Sequence

from probing.analysis.report.chart import Chart
from probing.spec import Fit, Representation

LANGUAGES = ("en", "fr", "es")


def undrawn(found: Sequence[Chart]) -> list[tuple[str, str]]:
    """Each figure that has no data, and the command that would give it some."""
    numbers, kinds = {chart.number for chart in found}, {chart.kind for chart in found}
    train = "python train.py -m"
    wanted = {1: ("step budget, English", f"{train} experiment=paper_cpu lang=en")}
    for first, axis in ((2, "weight decay"), (5, "learning rate")):
        for index, language in enumerate(("English", "French", "Spanish")):
            command = f"{train} experiment=paper_cpu lang={LANGUAGES[index]}"
            wanted[first + index] = f"{axis}, {language}", command
    wanted[8] = "accuracy and loss on FastText", f"{train} experiment=paper_fasttext"
    wanted[9] = "criteria on FastText", f"{train} experiment=paper_fasttext"
    missing = [(f"Figure {n} ({w})", how) for n, (w, how) in wanted.items() if n not in numbers]
    if "scatter" not in kinds:
        missing.append(("Selectivity against gain", f"{train} probe.layers=0,1,2"))
    if "layers" not in kinds:
        missing.append(("Criteria by encoder layer", f"{train} 'encoder.layer=range(0,13)'"))
    return missing


def is_fasttext(vectors: Representation) -> bool:
    named = re.search(r"fasttext|\.(bin|vec)$", vectors.encoder, re.IGNORECASE)
    return vectors.layer is None and bool(named)


def paper_number(kind: str, fit: Fit) -> int | None:
    if is_fasttext(fit.representation):
        return {"scores": 8, "rate": 9}.get(kind)
    if fit.data.lang not in LANGUAGES:
        return None
    language = LANGUAGES.index(fit.data.lang)
    numbers = {"budget": None if language else 1, "decay": 2 + language, "rate": 5 + language}
    return numbers.get(kind)
