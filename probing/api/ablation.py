"""`probing.ablate`: erasing a label inside a running model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype
from pydantic import BaseModel, Field

from probing.api.encoder import Encoder
from probing.api.intervention_results import Ablation
from probing.core.interventions import FEWEST_CONTROLS
from probing.core.maps import By
from probing.core.solvers import default_solver
from probing.core.spec import Data, Part, Representation, digest
from probing.core.tasks import ABLATION, LEAST_DRAWS
from probing.corpus.cells import Splits, cells, named_columns, shared_index, split_of_each
from probing.corpus.chats import is_chat
from probing.corpus.confounds import Confound
from probing.corpus.dataset import Dataset, Groups
from probing.corpus.repeats import identities, with_repeats
from probing.encoders.description import all_layers, describe, site_size, spaced_for
from probing.encoders.encoder_spec import RESIDUAL, EncoderSpec, TextEncoderSpec
from probing.encoders.extraction import check_words
from probing.encoders.texts import as_texts
from probing.engine.execute import Plan, execute
from probing.engine.grid import Grid, named_probes
from probing.engine.map_question import site_for
from probing.engine.question import DRAWS_A_SEED
from probing.engine.sources.parts import PartSource
from probing.engine.sources.texts import TextSource
from probing.engine.sources.vectors import ModelSource
from probing.engine.values import ObjectiveName, Seed, Several, Strength, Wanted, Whole, chosen_keys
from probing.errors import InputError
from probing.findings import analyse
from probing.findings.names import CALLERS
from probing.grouping import group_by
from probing.interventions.behaviour import Behaviour
from probing.interventions.subject import Subject
from probing.option_names import advice
from probing.torch_state import one_at_a_time
from probing.training.options import TrainerOptions


class _Settings(BaseModel, title="ablate"):
    objective: ObjectiveName | None
    draws: Annotated[Whole, Field(ge=LEAST_DRAWS, le=DRAWS_A_SEED)] | None
    seed: Seed
    C: Several[Strength] | None
    alpha: Several[Strength] | None


@advice()
@one_at_a_time()
def ablate(
    inputs: Any,
    labels: Any,
    *,
    model: Any,
    layers: Wanted = "all",
    sites: Any = None,
    behaviour: Behaviour | None = None,
    beyond: Mapping[str, Any] | None = None,
    groups: Groups = None,
    splits: Splits | None = None,
    objective: str | None = None,
    C: float | Sequence[float] | None = None,
    alpha: float | Sequence[float] | None = None,
    draws: int | None = None,
    seed: int = 0,
    **reading: Any,
) -> Ablation:
    """Erase a label inside a running model, a layer at a time, to see whether the model uses it.

    Args:
        inputs: texts or chats, or sentences as lists of words.
        labels: one for each text; for sentences, a list with one for each word. None is no label.
        model: a Hugging Face name or folder, an `Encoder`, or a loaded model with its `tokenizer`.
        sites: erase only in these heads or neurons, a layer at a time: rows of `locate`'s `.sites`,
            or any table with the columns `layer` and either `head` or `neuron`.
        behaviour: a loss, as a function of the model's logits for one input and that input's
            position. By default the next-token loss of a decoder, or a masked model's token loss.
        beyond: confounds by name, each given as the labels are. Only the part of the labels that
            they together do not predict is erased.
        groups, splits: one value for each input. As for `scan`; without splits, 70/15/15.
        C, alpha: the penalties of the probes that show what is decodable. On many words, a few
            save much time.
        draws: the number of controls, which erase meaningless labels. A verdict takes 19, the
            default.
        seed: draws those, and the split.
        reading: any options of `Encoder`. By default the label is sought in the vectors that
            `scan` reads. `cache` keeps results too, so that a call carries on where it stopped;
            but a loaded model or your own `behaviour` can change unseen, so they are never kept.
    """
    settings = _Settings(objective=objective, draws=draws, seed=seed, C=C, alpha=alpha)
    if behaviour is not None and not callable(behaviour):
        raise InputError(f"behaviour must be a function of (logits, row), not {behaviour!r:.60}")
    columns = named_columns(
        inputs=inputs, labels=labels, groups=groups, splits=splits, beyond=beyond
    )
    index = shared_index(dict(columns))
    if isinstance(inputs, str | Mapping) or not hasattr(inputs, "__len__"):
        raise InputError(f"inputs must be a list of texts or of sentences, not {inputs!r:.60}")
    parts = None if splits is None else split_of_each(splits, len(inputs), index)
    listed, encoder = (list, tuple, np.ndarray), Encoder.of(model, reading)
    by, chosen = _chosen_sites(sites, layers)
    encoder = replace(encoder, site=_site_of(sites, by, encoder.site)) if by else encoder
    of_words = any(isinstance(each, listed) and not is_chat(each) for each in inputs)
    read = _sentences if of_words else _texts
    data, source, positions, confounds = read(
        inputs, labels, groups, parts, beyond, settings, encoder
    )
    data = replace(data, lang=CALLERS, target=str(getattr(labels, "name", None) or "labels"))

    spec = source.subject.encoder
    vectors = describe(
        spec, chosen_keys([*chosen] or encoder.layers(layers), all_layers(spec), spec.name)
    )
    if by:
        vectors = tuple(
            _only(each, chosen, site_size(spec, each) if by == "head" else 1) for each in vectors
        )
    if spec.untrained or vectors[0].pooling in ("max", "ends"):
        raise InputError("ablate needs a trained model, and the pooling mean, first, last or reply")
    first, count = settings.seed * DRAWS_A_SEED, settings.draws or FEWEST_CONTROLS
    strengths = {"C": settings.C, "alpha": settings.alpha}
    probes = named_probes([default_solver(data.objective)], strengths, [])
    grid = Grid(probes, tasks=[*ABLATION, "probing"], task_seeds=range(first, first + count))
    if behaviour:
        subject = replace(source.subject, behaviour=lambda out, at: behaviour(out, positions[at]))
        source = replace(source, subject=subject)
    root = None if spec.loaded else encoder.folder
    # The vectors go to the disk in any case, so that memory does not grow with the corpus.
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        source = replace(source, cache=root or Path(scratch))
        options = TrainerOptions(accelerator=spec.device)
        plan = Plan(
            PartSource(source), grid.fits(data, vectors), options, None if behaviour else root
        )
        return Ablation(analyse(execute(plan.sparing(confounds))))


def _chosen_sites(sites: Any, layers: Wanted) -> tuple[By | None, dict[int, set[int]]]:
    """Return whether some sites are heads or neurons, and their numbers in each layer."""
    if sites is None:
        return None, {}
    is_row = isinstance(sites, pd.Series | Mapping) and all(map(np.isscalar, dict(sites).values()))
    sites = {name: [value] for name, value in dict(sites).items()} if is_row else sites
    table = pd.DataFrame(sites) if isinstance(sites, pd.DataFrame | Mapping) else pd.DataFrame()
    kinds: list[By] = [kind for kind in ("head", "neuron") if kind in table]
    columns = table.reindex(columns=["layer", *kinds])
    if len(kinds) != 1 or table.empty or not all(map(is_integer_dtype, columns.dtypes)):
        raise InputError("sites needs rows of whole numbers, under layer and either head or neuron")
    if not isinstance(layers, str):
        raise InputError("sites names its own layers, so leave out layers=")
    by_layer = group_by(columns.to_numpy().tolist(), lambda row: int(row[0]))
    return kinds[0], {layer: {number for _, number in own} for layer, own in by_layer.items()}


def _site_of(sites: Any, by: By, given: str) -> str:
    """Return the module whose units some sites are. A map's table of neurons names it."""
    named = {*map(str, np.atleast_1d(sites["site"]))} if "site" in sites else set()
    if len(named | {given} - {RESIDUAL}) > 1:
        raise InputError(f"sites and site= must name one module, not {sorted({*named, given})}")
    return named.pop() if named else site_for(by, given)


def _only(whole: Representation, chosen: Mapping[int, set[int]], size: int) -> Representation:
    numbers, count = sorted(chosen.get(whole.layer or 0, {-1})), whole.width // size
    if not 0 <= numbers[0] <= numbers[-1] < count:
        raise InputError(f"sites must be numbered from 0 to {count - 1} in layer {whole.layer}")
    return Representation.of_parts((Part(whole, size, tuple(numbers)),))


class _Read(NamedTuple):
    data: Data
    source: ModelSource
    positions: Sequence[int]  # of the source's texts or sentences, among the caller's inputs
    confounds: Sequence[Confound]


def _texts(
    inputs: Any, labels: Any, groups: Any, splits: Any, beyond: Any, settings: _Settings,
    encoder: Encoder,
) -> _Read:  # fmt: skip
    """Read labelled texts."""
    dataset = Dataset.of(
        labels, groups=groups, splits=splits, objective=settings.objective, seed=settings.seed,
        texts=cells("inputs", inputs, len(cells("labels", labels, wide=True))),
    )  # fmt: skip
    texts = as_texts("inputs", inputs, dataset.rows.total, dataset.rows.kept)
    source = TextSource.of(dataset, texts, encoder.spec(TextEncoderSpec), None, lang="", target="")
    return _Read(source.data, source.reading, dataset.rows.kept.tolist(), dataset.confounds(beyond))


def _sentences(
    inputs: Any, labels: Any, groups: Any, splits: Any, beyond: Any, settings: _Settings,
    encoder: Encoder,
) -> _Read:  # fmt: skip
    """Read sentences whose words are labelled."""
    check_words(list(inputs))
    words = [list(map(str, each)) for each in inputs]
    tags = _by_word("labels", labels, words, "For one label a sentence, give it as a text")
    if isinstance(beyond, Mapping):
        hint = "A sentence's own value is repeated for each of its words"
        beyond = {
            name: _by_word(f"beyond[{name!r}]", own, words, hint) for name, own in beyond.items()
        }
    owner = np.repeat(np.arange(len(words)), list(map(len, words)))
    group = (
        range(len(words))
        if groups is None or groups is False
        else cells("groups", groups, len(words))
    )
    dataset = Dataset.of(
        tags,
        groups=[group[at] for at in owner],
        splits=splits and [splits[at] for at in owner],
        objective=settings.objective,
        seed=settings.seed,
        words=list(chain.from_iterable(words)),
    )
    examples = with_repeats(dataset.examples, [identities(map(tuple, words))[owner]])
    spec = spaced_for(encoder.spec(EncoderSpec), words)
    subject = Subject(spec, words, examples, lambda at: f"row {at} of inputs")
    content = digest([dataset.data.digest, digest(words), examples.classes])
    data = replace(dataset.data, corpus="sentences", digest=content)
    source = ModelSource(subject, digest(words), None)
    return _Read(data, source, range(len(words)), dataset.confounds(beyond))


def _by_word(name: str, given: Any, words: Sequence[Sequence[str]], hint: str) -> list[Any]:
    """Return the values of all words in a row, from a list of them for each sentence."""
    if len(lists := list(given)) != len(words):
        raise InputError(f"there are {len(words):,} sentences, so {name} needs as many lists")
    for at, (sentence, own) in enumerate(zip(words, lists, strict=True)):
        if isinstance(own, str) or not hasattr(own, "__len__") or len(own) != len(sentence):
            raise InputError(
                f"row {at} of inputs has {len(sentence)} words, so {name} needs a list of as many "
                f"there, not {own!r:.60}. {hint}"
            )
    return list(chain.from_iterable(lists))
