"""Where a job's examples come from, in words for a paper's methods section."""

import re

from probing.cli.config import Job
from probing.corpus import CorpusSpec, LangSpec
from probing.corpus.treebanks.download import RELEASE
from probing.engine.sources.synthetic import SyntheticSpec


def origin(job: Job) -> dict[str, str]:
    """An entry for each result's provenance. It names no folder above the corpus's own."""
    spec = job.corpus
    if isinstance(spec, SyntheticSpec):
        settings = (f"{name} {value:g}" for name, value in spec if name != "kind")
        return {"corpus": f"synthetic data with {', '.join(settings)}"}

    def told(lang: LangSpec) -> str:
        if not isinstance(spec, CorpusSpec):
            return f"the table {lang.path.name if lang.path else ''}"
        cut = f"cut to the first {spec.max_sentences or 0:,} sentences of each split"
        return f"{_corpus(lang, spec)}, {cut if spec.max_sentences else 'in full'}"

    trained = [told(job.lang), *(told(LangSpec.named(name)) for name in job.also_train or ())]
    corpus = ", and ".join(dict.fromkeys(trained))
    tested = told(LangSpec.named(job.test_on)) if job.test_on else corpus
    return {"corpus": corpus + f"; tested on {tested}" * (tested != corpus)}


def _corpus(lang: LangSpec, spec: CorpusSpec) -> str:
    if spec.kind == "sample":
        return "the sample corpus of probe-select"
    if spec.kind == "flair":
        return f"Flair's {spec.factory}"
    name = lang.path.resolve().name if lang.path else lang.treebank
    if spec.kind != "ud":
        return f"the files of {name}"
    if not (folder := lang.path or spec.root):
        return f"{name}, Universal Dependencies release {RELEASE}"
    # A treebank's files do not say which release they are; only the release's own folder does.
    if named := re.search(r"ud(?:-treebanks-v|-)(\d+\.\d+)", str(folder.resolve())):
        return f"{name}, Universal Dependencies release {named[1]}"
    return f"{name}, from local files that name no release"
