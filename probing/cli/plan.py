"""The fits that a job asks for. Planning loads no model and trains nothing."""

from dataclasses import replace

from probing.cli.components import components
from probing.cli.config import Job
from probing.cli.origin import origin
from probing.core.controls import CONTROLS
from probing.core.solvers import SOLVERS
from probing.core.spec import TOKENS
from probing.core.tasks import LEAST_DRAWS, TASKS
from probing.corpus import CorpusSpec, LangSpec
from probing.encoders.description import all_layers, mix_of
from probing.encoders.encoder_spec import EncoderSpec, SpanEncoderSpec
from probing.encoders.transformer.model_files import ModelFiles, locate
from probing.engine.execute import Plan
from probing.engine.grid import Grid, optimizers
from probing.engine.sources.joined import JoinedSource, Single
from probing.engine.sources.synthetic import SyntheticSource, SyntheticSpec
from probing.engine.sources.table import TableSource, TableSpec
from probing.engine.sources.treebank import CorpusSource, read
from probing.errors import InputError


def plan(job: Job) -> Plan:
    if _ablates(job):
        _check_ablation(job)
    if job.target.of_trees:
        _check_trees(job)
    source = _source(job)
    vectors = source.describe(job.encoder.layer)
    if job.encoder.mix:
        _check_mix(job)
        vectors += (mix_of(source.describe(all_layers(_encoder(job)))),)
    if job.target.of_trees:  # the embeddings alone give much of a tree, so they come unasked
        vectors += source.describe([job.task.baseline_layer], residual=True)
    _check_names(source.data.lang, source.data.target, vectors[0].encoder, *origin(job).values())
    probes, optimizer = components(job, vectors[0].width)
    grid = Grid(
        probes=probes,
        tasks=job.task.names,
        controls=job.task.unit,
        task_seeds=job.task.seed,
        standardize=job.standardize,
        erasure=source.erasure,
        optimizers=optimizers(optimizer, job.optimizer.lr, job.optimizer.weight_decay),
        seeds=job.seed,
        max_steps=job.stopping.max_steps,
        patience=job.stopping.patience,
        least_gain=job.stopping.least_gain,
        batch_size=job.batch_size,
    )
    baseline = None
    if grid.needs_baseline:
        (baseline,) = source.describe([job.task.baseline_layer], residual=True)
    fits = grid.fits(replace(source.data, f1_without=job.f1_without or ()), vectors, baseline)
    reader = _reader(job)
    return Plan(source, fits, job.trainer, job.paths.root, job.save_probes, origin(job), reader)


def _check_names(*names: str) -> None:
    """They come from file names, which may hold any bytes, and they go into results."""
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
        raise InputError(f"task.seed draws the random erasures, so give {LEAST_DRAWS} or more")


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
    return spec.unpooled() if pools else spec


def _reader(job: Job) -> str | None:
    """A probe of texts or spans can read new ones, if it knows where its model is."""
    model = locate(job.encoder.spec) if isinstance(job.corpus, TableSpec) else None
    return model.source if isinstance(model, ModelFiles) else None


def _source(job: Job) -> Single | SyntheticSource | JoinedSource:
    if isinstance(job.corpus, SyntheticSpec):
        if job.erase or job.also_train or job.test_on:
            raise InputError("corpus=synthetic has no other labels to erase, and no other data")
        return SyntheticSource(job.corpus)
    sources = {
        _place(lang): _single(job, lang)
        for lang in (job.lang, *map(LangSpec.named, job.also_train or ()))
    }
    trained = tested = list({each.data: each for each in sources.values()}.values())
    if job.test_on:
        goal = LangSpec.named(job.test_on)
        found = sources.get(_place(goal)) or _single(job, goal, only_test=True)
        tested = [next((each for each in trained if each.data == found.data), found)]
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


def _single(job: Job, lang: LangSpec, *, only_test: bool = False) -> Single:
    encoder, cache = _encoder(job), job.paths.cache
    if isinstance(job.corpus, TableSpec):
        for unit in job.task.unit:
            if CONTROLS[unit].needs_forms and not job.corpus.has_spans:
                raise InputError(f"task.unit={unit} needs word forms; for texts, use shuffled")
        return TableSource.read(
            lang, job.corpus, job.target, encoder, cache, job.erase, only_test=only_test
        )
    assert isinstance(job.corpus, CorpusSpec)
    corpus, data = read(lang, job.corpus, job.target, cache, job.dry_run, only_test)
    encoder = SpanEncoderSpec(**dict(encoder)) if corpus.of_spans else encoder
    return CorpusSource(corpus, data, job.target, encoder, cache, job.erase)
