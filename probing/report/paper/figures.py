"""Which of the paper's nine figures a chart stands for, and how to get those that are missing."""

import re
from collections.abc import Sequence

from probing.core.spec import Fit, Representation
from probing.findings.text import runs
from probing.grouping import group_by
from probing.report.chart import Chart

LANGUAGES = ("en", "fr", "es")
# The experiment behind each of the paper's figures.
EXPERIMENTS = {
    1: "paper_cpu lang=en",
    **{n + at: f"paper_cpu lang={lang}" for n in (2, 5) for at, lang in enumerate(LANGUAGES)},
    **dict.fromkeys((8, 9), "paper_fasttext"),
}
RETRACING = 3  # of the paper's figures, from which the results are taken to follow its experiments


def is_the_papers(fit: Fit) -> bool:
    """Return whether a fit probes part of speech in a treebank of one of the paper's languages."""
    data = fit.data
    return data.corpus == "ud" and data.lang in LANGUAGES and data.target in ("upos", "spacy_pos")


def undrawn(found: Sequence[Chart]) -> dict[str, str]:
    """Return the commands that give the missing figures, if the results retrace the paper."""
    numbers = {chart.number for chart in found if chart.number}
    missing = sorted(set(EXPERIMENTS) - numbers) if len(numbers) >= RETRACING else []
    commands = group_by(missing, lambda n: f"python train.py -m experiment={EXPERIMENTS[n]}")
    return {
        command: f"{'Figures' if len(own) > 1 else 'Figure'} {runs(own)}"
        for command, own in commands.items()
    }


def is_fasttext(vectors: Representation) -> bool:
    named = re.search(r"fasttext|\.(bin|vec)$", vectors.encoder, re.IGNORECASE)
    return vectors.layer is None and bool(named)


def paper_number(kind: str, fit: Fit) -> int | None:
    if not is_the_papers(fit):
        return None
    if is_fasttext(fit.representation):
        return {"scores": 8, "rate": 9}.get(kind)
    language = LANGUAGES.index(fit.data.lang)
    numbers = {"budget": None if language else 1, "decay": 2 + language, "rate": 5 + language}
    return numbers.get(kind)
