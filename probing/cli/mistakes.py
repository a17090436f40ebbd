"""Finding the test examples that a job's best probe gets most wrong."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from probing.core.examples import Examples, Ints
from probing.core.objectives import Predictions
from probing.core.records import Result
from probing.core.spec import Fit
from probing.core.tasks import reads
from probing.corpus.spans import Spanned
from probing.corpus.written import Written
from probing.encoders.vectors import Tokens
from probing.engine.execute import Plan, execute
from probing.engine.scanner import Scanner
from probing.engine.sources import Source
from probing.engine.sources.folded import FoldedSource
from probing.engine.sources.texts import TextSource
from probing.engine.sources.treebank import CorpusSource
from probing.files import publish
from probing.findings import analyse
from probing.findings.mistakes import Mistake, heaviest, mistakes_files, worst
from probing.findings.scores import scores_of
from probing.findings.text import lines
from probing.report.exhibits import mistakes_sheet
from probing.training.run import Trained
from probing.training.scoring import Candidate, predict
from probing.training.trained import weighed
from probing.training.views import Views
from probing.training.workload import Stage

log = logging.getLogger(__name__)

CONTEXT = 8  # words shown on each side of the one that was labelled


def list_mistakes(plan: Plan, results: Sequence[Result], most: int) -> str:
    """Store the worst errors of the fit with the lowest dev loss, and return them as a table."""
    findings = analyse(results)
    if not findings.leaders:
        return "No probing fit has scores, so there are no mistakes to list."
    setting = findings.headline.setting
    runs = (setting.runs["probing"][seed] for seed in setting.seeds)
    fit = min(runs, key=lambda run: scores_of(run, "dev").loss).fit
    if isinstance(scanner := plan.scanner, Scanner):
        source = plan.source_of(plan.fits[0])
        source = source.source if isinstance(source, FoldedSource) else source
        texts = _texts(source, scanner.design.examples, scanner.design.tested)
        fit, found = scanner.question.answer, scanner.mistakes(texts, most)
    else:
        found = _mistakes(plan, fit, most)
    if plan.root:
        ((name, content),) = mistakes_files({fit.key: found}).items()
        with publish(path := plan.root / name) as file:
            file.write(content)
        log.info("The mistakes are kept in %s", path)
    sheet = mistakes_sheet(found, "nats", findings.names.source(setting), "mistakes")
    return f"{lines([sheet.caption])}\n{sheet}" if found else "The probe makes no mistake on test."


def _mistakes(plan: Plan, fit: Fit, most: int) -> list[Mistake]:
    """Find a fit's errors. Results hold no weights, so its recipe is trained again."""
    trained: list[Trained] = []
    execute(replace(plan, fits=(fit,), root=None, keep_probes=True), receive=trained.append)
    workload = plan.source_of(fit).load(reads(fit), "cpu")
    examples = workload.examples
    views = Views(workload, Stage.of(examples), torch.device("cpu"))
    kept, view = trained[0].probe(), views[fit]
    probe = Candidate(fit, kept.network)
    test, dev = (
        Predictions(next(predict([probe], views, rows)), view.labels[rows])
        for rows in (views.stage.test, views.stage.dev)
    )
    losses = view.objective.losses(test, dev)
    texts = _texts(plan.source_of(fit), examples, views.stage.test)
    held = [workload.vectors[name] for name in reads(fit)]
    if tokens := [
        each[examples.rows[views.stage.test]] for each in held if isinstance(each, Tokens)
    ]:
        pairs = zip(map(heaviest, weighed(kept, tokens)), texts, strict=True)
        texts = (f"(weighs {token!r} {weight:.0%}) {text}" for (token, weight), text in pairs)
    return worst(view.objective, test, losses, examples.classes, texts, most)


def _texts(source: Source, examples: Examples, chosen: Ints) -> Iterator[str]:
    """Yield the text of each chosen example. A word stands in its sentence, in brackets."""
    for at in chosen.tolist():
        row = int(examples.rows[at, 0])
        if isinstance(source, TextSource):
            yield source.texts[at]
        elif isinstance(source, CorpusSource):
            sentence = int(examples.sentences[at])
            words, place = source.corpus.words[sentence], row - source.corpus.starts[sentence]
            if isinstance(words, Written):
                yield Spanned.of(words.text, [words.spans[place]])
                continue
            before, after = words[:place][-CONTEXT:], words[place + 1 :][:CONTEXT]
            yield " ".join([*before, f"[{words[place]}]", *after])
        else:
            yield f"example {at}"
