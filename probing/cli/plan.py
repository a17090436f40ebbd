"""The fits that a job asks for. Planning loads no model and trains nothing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from probing.cli.components import components
from probing.cli.config import Job
from probing.core.controls import CONTROLS
from probing.core.solvers import SOLVERS
from probing.core.spec import TOKENS, Data, Fit, Representation
from probing.core.tasks import LEAST_DRAWS, TASKS, TRIPLE
from probing.corpus import CorpusSpec, LangSpec
from probing.corpus.treebanks.download import RELEASE
from probing.encoders.description import all_layers, mix_of
from probing.encoders.encoder_spec import EncoderSpec, SpanEncoderSpec
from probing.encoders.transformer.model_files import ModelFiles, locate
from probing.engine.execute import Plan
from probing.engine.grid import Grid, optimizers
from probing.engine.map_question import MapQuestion, model_bands, site_for
from probing.engine.sources import Source
from probing.engine.sources.joined import JoinedSource, Single
from probing.engine.sources.synthetic import SyntheticSource, SyntheticSpec
from probing.engine.sources.texts import TableSpec, TextSource, read_table_source
from probing.engine.sources.treebank import CorpusSource, read
from probing.engine.values import chosen_keys
from probing.errors import InputError

AnySource = Single | SyntheticSource | JoinedSource


def plan(job: Job) -> Plan:
    if _ablates(job):
        _check_ablation(job)
    if job.target.of_trees:
        _check_trees(job)
    if job.beyond and getattr(job.corpus, "kind", "") != "table":
        raise InputError(
            "beyond names columns of a table; for words, use task=extended or probing.ablate"
        )
    if job.positions and job.by != "position":
        raise InputError("positions goes with by=position")
    if _scans(job):
        _check_scan(job)
    if job.positive is not None and not isinstance(job.corpus, TableSpec):
        raise InputError("positive names a class of a table's labels, so it needs corpus=table")
    sources = _sources(job)
    vectors = {name: _vectors(job, source) for name, source in sources.items()}
    first_name, first = next(iter(sources.items()))
    probes, optimizer = components(job, vectors[first_name][0].width)
    grid = Grid(
        probes=probes,
        tasks=job.task.names,
        controls=job.task.unit,
        task_seeds=job.task.seed,
        standardize=job.standardize,
        erasure=first.erasure,
        optimizers=optimizers(optimizer, job.optimizer.lr, job.optimizer.weight_decay),
        seeds=job.seed,
        max_steps=job.stopping.max_steps,
        patience=job.stopping.patience,
        least_gain=job.stopping.least_gain,
        batch_size=job.batch_size,
    )
    fits, by_data, origins = list[Fit](), dict[Data, Source](), {}
    for name, source in sources.items():
        data, baseline = replace(source.data, f1_without=job.f1_without or ()), None
        _check_names(data.lang, data.target, vectors[name][0].encoder, *origin(job, name).values())
        if _scans(job):
            return _as_scan(job, source, data, vectors[name], grid)
        if grid.needs_baseline:
            (baseline,) = source.describe([job.task.baseline_layer], residual=True)
        if data not in by_data:
            fits += grid.fits(data, vectors[name], baseline)
            by_data[data], origins[data] = source, origin(job, name)
    confounds = first.dataset.confounds(first.beyond) if isinstance(first, TextSource) else ()
    return Plan(
        *(first, tuple(fits), job.trainer, job.paths.root, job.save_probes, origins, _reader(job)),
        tested_on=by_data if len(by_data) > 1 else {},
    ).sparing(confounds)


def _vectors(job: Job, source: AnySource) -> tuple[Representation, ...]:
    """Return the representations that the job probes."""
    layers, encoder = list(job.encoder.layer), _encoder(job)
    has_layers = encoder.kind == "transformer" and not isinstance(job.corpus, SyntheticSpec)
    if job.encoder.every_layer:
        layers = all_layers(encoder) if has_layers else [-1]
    elif has_layers and min(layers, default=0) < -1:
        known = all_layers(encoder)
        layers = [chosen_keys(layer, known, encoder.name)[0] for layer in layers]
    vectors = source.describe(layers)
    if job.encoder.mix:
        _check_mix(job)
        vectors += (mix_of(source.describe(all_layers(encoder))),)
    if job.target.of_trees:  # the embeddings alone give much of a tree, so they come unasked
        vectors += source.describe([job.task.baseline_layer], residual=True)
    return vectors


def _as_scan(
    job: Job, source: AnySource, data: Data, vectors: Sequence[Representation], grid: Grid
) -> Plan:
    """Plan the job as a scan, whose test and baselines take the place of the controls."""
    from probing.engine.locator import Locator
    from probing.engine.pair_sites import READINGS, answer_site, in_each_reading
    from probing.engine.question import Question, Site
    from probing.engine.scanner import Scanner  # imports torch
    from probing.engine.sources.folded import FoldedSource

    reading: Source = source
    if job.folds and not isinstance(source, TextSource):  # which was divided as it was read
        reading = FoldedSource(source, job.folds, data.split_seed or 0)
        data = replace(data, folds=job.folds, tests_folds=True)
    sites, embeddings = [Site(v.encoder, v.layer, v, reading) for v in vectors], []
    table = source if isinstance(source, TextSource) else None
    if vectors[0].layer is not None and not isinstance(source, SyntheticSource):
        words = table.embeddings() if table else source
        (zero,) = words.describe([0], residual=True)
        embeddings = [Site(zero.encoder, 0, zero, words if table else reading)]
    said = None
    if table and data.contrast:
        readings = [job.encoder.spec.pooling] if job.encoder.spec.pooling else READINGS
        sites, embeddings = (in_each_reading(each, readings) for each in (sites, embeddings))
        said = answer_site(vectors[0].encoder, table)
    question = Question(
        data, sites, grid, seed=data.split_seed or 0, erasure=source.erasure, embeddings=embeddings,
        texts=table.texts if table else None, answers=[said] if said else [],
        beyond=table.dataset.confounds(table.beyond) if table else (),
    )  # fmt: skip
    about = job.trainer, job.paths.root
    plan = Plan(reading, (), *about, provenance={data: origin(job, None)})
    if not job.by:
        return replace(plan, fits=question.fits, scanner=Scanner(question, *about))
    spec, texts = (table.encoder, table.texts) if table else (_encoder(job), None)
    mapped = MapQuestion(job.by, model_bands(job.by, sites, spec, texts, job.positions), question)
    return replace(plan, fits=mapped.fits, scanner=Locator(mapped, *about))


def _scans(job: Job) -> bool:
    return bool(job.folds or job.by or _of_pairs(job) or (job.beyond and not _ablates(job)))


def _of_pairs(job: Job) -> bool:
    return isinstance(job.corpus, TableSpec) and bool(job.corpus.pair)


def _check_scan(job: Job) -> None:
    stepped = SOLVERS[getattr(job.probe, "solver", "mlp")].stepped
    if _of_pairs(job) and (stepped or job.by or job.encoder.mix or job.positive is not None):
        raise InputError("corpus.pair needs probe=logistic or means, and no by, mix or positive")
    has_model = job.encoder.spec.kind == "transformer" and not isinstance(job.corpus, SyntheticSpec)
    if job.by and (job.mistakes or job.encoder.mix or not has_model):
        raise InputError("by maps a transformer's layers, with neither mistakes nor a mix of them")
    if job.also_train or job.test_on:
        raise InputError("folds, by and beyond take one data set; for more, use probing-scan")
    if job.target.of_trees or {*job.task.names} - {*TRIPLE}:
        raise InputError("folds, by and beyond go with the task probing, and not with trees")


def _check_names(*names: str) -> None:
    """Refuse names that no result can hold. They come from file names, which may be any bytes."""
    for name in names:
        if name != name.encode(errors="replace").decode():
            raise InputError(f"the name {name!a} is not UTF-8, so no result can hold it; rename it")


def _ablates(job: Job) -> bool:
    return any(TASKS[name].ablates for name in job.task.names)


def _check_ablation(job: Job) -> None:
    encoder = job.encoder.spec
    if isinstance(job.corpus, SyntheticSpec) or encoder.kind != "transformer" or encoder.untrained:
        raise InputError("task=ablation runs a trained language model on a real corpus or table")
    if _encoder(job).pooling in ("max", "ends", TOKENS):
        raise InputError("task=ablation needs encoder.pooling=mean, first or last")
    if "ablation_control" in job.task.names and len(job.task.seed) < LEAST_DRAWS:
        raise InputError(f"task.seed draws the control erasures, so give {LEAST_DRAWS} or more")


def _check_trees(job: Job) -> None:
    if {*job.task.unit} - {"token", "type"}:
        raise InputError("shuffled heads make no tree: use task.unit=type or token")
    if job.mistakes or _ablates(job):
        raise InputError(f"target={job.target.kind} goes with neither mistakes nor task=ablation")


def _check_mix(job: Job) -> None:
    if isinstance(job.corpus, SyntheticSpec) or job.encoder.spec.kind != "transformer":
        raise InputError("encoder.layer=mix needs a model with layers")
    for name in job.task.names:
        if TASKS[name].needs_baseline or TASKS[name].ablates:
            raise InputError(f"the task {name} is about one layer, not about encoder.layer=mix")


def _encoder(job: Job) -> EncoderSpec:
    pools = SOLVERS[getattr(job.probe, "solver", "mlp")].pools
    spec = job.encoder.spec.model_copy(update={"device": job.trainer.accelerator})
    spec = spec.model_copy(update={"site": site_for(job.by, spec.site)}) if job.by else spec
    if _of_pairs(job):  # as for a mean, so that one start token serves every reading
        return spec.model_copy(update={"pooling": "mean"})
    return spec.unpooled() if pools else spec


def _reader(job: Job) -> str | None:
    """Return the model with which a saved probe of texts or spans can read new ones."""
    model = locate(job.encoder.spec) if isinstance(job.corpus, TableSpec) else None
    return model.source if isinstance(model, ModelFiles) else None


def _sources(job: Job) -> dict[str | None, AnySource]:
    """Return a source for each name in `test_on`, or else the job's own under None."""
    if isinstance(job.corpus, SyntheticSpec):
        if job.erase or job.also_train or job.test_on:
            raise InputError("corpus=synthetic has no other labels to erase, and no other data")
        return {None: SyntheticSource(job.corpus)}
    read, known_splits = dict[object, Single](), dict[object, int]()
    for lang in job.lang, *map(LangSpec.named, job.also_train or ()):
        if _place(lang) not in read:
            read[_place(lang)] = source = _single(job, lang, known_splits=known_splits)
            if isinstance(source, TextSource):  # a group stays where the first table put it
                splits = zip(source.groups or (), source.examples.parts().tolist(), strict=False)
                known_splits = dict(splits) | known_splits
    trained = list({each.data: each for each in read.values()}.values())
    if not job.test_on:
        return {None: _joined(job, trained, trained)}
    sources: dict[str | None, AnySource] = {}
    for name in job.test_on:
        goal = LangSpec.named(name)
        found = read.get(_place(goal)) or _single(job, goal, only_test=True)
        tested = next((each for each in trained if each.data == found.data), found)
        sources[name] = _joined(job, trained, [tested])
    return sources


def _joined(job: Job, trained: Sequence[Single], tested: Sequence[Single]) -> AnySource:
    if len(trained) == 1 and tested[0] is trained[0]:
        return trained[0]
    if job.test_on and any(TASKS[name].online for name in job.task.names):
        raise InputError("a codelength is that of the training data, so it goes with no test_on")
    if job.erase or job.mistakes or _ablates(job):
        raise InputError(
            "erase, mistakes and task=ablation need one corpus, with its own test split"
        )
    return JoinedSource(trained, tested)


def _place(lang: LangSpec) -> object:
    return lang.path.resolve() if lang.path else lang


def _single(
    job: Job,
    lang: LangSpec,
    *,
    only_test: bool = False,
    known_splits: Mapping[object, int] | None = None,
) -> Single:
    encoder, cache = _encoder(job), job.paths.cache
    if isinstance(job.corpus, TableSpec):
        for unit in job.task.unit:
            if CONTROLS[unit].needs_forms and not job.corpus.has_spans:
                raise InputError(f"task.unit={unit} needs word forms; for texts, use shuffled")
        return read_table_source(
            lang, job.corpus, job.target, job.erase, encoder, cache, job.beyond or (),
            positive=job.positive, only_test=only_test, folds=job.folds, known_splits=known_splits,
        )  # fmt: skip
    assert isinstance(job.corpus, CorpusSpec)
    corpus, data = read(lang, job.corpus, job.target, cache, job.dry_run, only_test)
    encoder = SpanEncoderSpec(**dict(encoder)) if corpus.of_spans else encoder
    return CorpusSource(corpus, data, job.target, encoder, cache, job.erase)


def origin(job: Job, test_on: str | None) -> dict[str, str]:
    """Return an entry for each result's provenance. It names no folder above the corpus's own."""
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
    tested = told(LangSpec.named(test_on)) if test_on else corpus
    return {"corpus": corpus if tested == corpus else f"{corpus}; tested on {tested}"}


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
