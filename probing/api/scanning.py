"""`probing.scan`: from texts or vectors to an answer, with predictions in the caller's terms."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import StrictBool

from probing.api.answering import (
    SharedSettings,
    answer_of,
    encoders_of,
    store_for,
)
from probing.api.data_sets import (
    DataSet,
    check_common_labels,
    checked,
    joined,
    other_sets,
    own_arrays,
)
from probing.api.scan_result import Scans
from probing.api.sites import array_sites, text_sites, transfer_set
from probing.core.interventions import FEWEST_CONTROLS
from probing.core.objectives.numbering import left_out_of_f1, positive_class
from probing.core.permutation import SHUFFLES
from probing.core.solvers import SOLVERS, TOKEN_C_PATH, default_solver
from probing.core.spec import EVERY_TOKEN, REPLY_TOKENS, TOKENS, Probe
from probing.core.windows import WHOLE, WINDOWS
from probing.corpus.cells import Column, Splits, cells
from probing.corpus.chats import Chat, is_chat
from probing.corpus.dataset import Dataset, Groups
from probing.devices import Device, resolve_device
from probing.encoders.last_model import last_model_kept
from probing.encoders.vectors import dense
from probing.engine import values
from probing.engine.grid import Grid, named_probes
from probing.engine.question import Question, breakdowns_of
from probing.engine.sources.vectors import InMemory
from probing.engine.values import USUAL_FOLDS, Several, Wanted, chosen_keys
from probing.errors import InputError
from probing.option_names import advice
from probing.torch_state import plain_torch
from probing.training.options import TrainerOptions

if TYPE_CHECKING:  # imports scikit-learn
    from probing.api.encoder import Encoder

ATTENTION_STEPS = 500  # at least; with more rows, about ten epochs


class _Settings(SharedSettings, title="scan"):
    probe: values.SolverName | None
    objective: values.ObjectiveName | None
    alpha: Several[values.Strength] | None
    standardize: StrictBool
    untrained: StrictBool
    f1_without: values.LabelNames | None
    tokens: Literal["all", "reply"] | None
    combine: Several[Literal["mean", "max"] | values.Count] | None

    @property
    def windows(self) -> tuple[int, ...]:
        """The windows from which a probe of tokens chooses. Other probes have none."""
        named = {"mean": WHOLE, "max": 1}
        given = (named[each] if isinstance(each, str) else each for each in self.combine or ())
        return tuple(dict.fromkeys(given)) or (WINDOWS if self.tokens else ())


@advice()
@plain_torch()
def scan(
    inputs: Any,
    labels: Column | Mapping[str, Column],
    *,
    model: Any = None,
    layers: Wanted = "all",
    spans: Any = None,
    tokens: Literal["all", "reply"] | None = None,
    combine: str | int | Sequence[str | int] | None = None,
    groups: Groups = None,
    splits: Splits | None = None,
    probe: str | None = None,
    objective: str | None = None,
    positive: Any = None,
    also_test: Mapping[str, tuple[Any, ...]] | None = None,
    also_train: Mapping[str, tuple[Any, ...]] | None = None,
    f1_without: Any = None,
    beyond: Mapping[str, Any] | None = None,
    answers: Mapping[Any, Any] | None = None,
    prompt: Any = None,
    scores_by: Any = None,
    erase: Column | None = None,
    untrained: bool = False,
    C: float | Sequence[float] | None = None,
    alpha: float | Sequence[float] | None = None,
    standardize: bool = True,
    folds: int | None = None,
    shuffles: int = SHUFFLES,
    steering_controls: int = FEWEST_CONTROLS,
    seed: int = 0,
    cache: str | Path | None = None,
    device: Device = "cpu",
    **reading: Any,
) -> Any:
    """Find whether a label is decodable, at which layer, beyond what, and whether that transfers.

    Returns a `Scan`, or for several labels `Scans`.

    Args:
        inputs: texts or chats, with a `model`; or vectors: an array [rows, width], a dict of them,
            or [layers, rows, width].
        labels: a class, a set of labels, or some numbers for each row. Missing ones are left out.
            A dict of such columns asks a separate question of each.
        model: a Hugging Face name or folder, an `Encoder`, or a loaded model with its `tokenizer`.
            A list of them is compared, and so is a list of revisions.
        layers: "all", or some of them. 0 is the embeddings and -1 the last.
        spans: label these parts of each text: one or two (start, end) character ranges a row, or
            marks such as ["<e1>", "<e2>"]. With `tokens`, they are the passages to train on, and
            a row may have any number. A row with none is trained on whole.
        tokens: train a probe of two classes on every token of "all" the text, or of a chat's last
            "reply". Such a probe can watch a model generate.
        combine: how token scores make a text's: "mean", "max", or a number of tokens in a row, for
            their highest mean. By default, the best of those on held-out rows.
        groups: rows that share a value, such as a statement and its negation, stay together. By
            default, copies and runs of alike rows are sought. False takes all rows as independent.
        splits: "train", "test" and perhaps "dev" for each row, or a dict of their rows. By default
            every row is tested once, by cross-validation.
        folds: 5 by default. If `splits` has no dev, these folds of train stand in for it; by
            default a sixth of train does.
        probe: "logistic" or "ridge" by default; also "means", "mlp", and "attention", which learns
            how to pool a model's tokens.
        objective: "classes", "numbers" or "multilabel". By default numbers if some are not whole
            or they are plainly a measurement, and multilabel for sets or lists of names.
        positive: the class to detect, of two. Recall and the probe's direction point to it. For
            several labels, a dict.
        beyond: confounds by name, each as classes, numbers or an array. Asks what the vectors add.
        also_test: other data for the best probe, by name: each a `DataSet`, or (inputs, labels).
        also_train: other data to train on and score beside `inputs`, given in the same way.
        f1_without: a label such as "Other", or several, which micro and macro F1 leave out.
        answers: the words with which the model would name each class, such as {1: " true", 0:
            " false"}. Its own choice among them becomes a baseline. For several labels, a dict.
        prompt: what asks for those words, such as "{text} This statement is", or a list of
            messages. The probe still reads the texts as they are.
        scores_by: a column, or a dict of them, by whose values the held-out scores are broken down.
        erase: other labels, as classes or numbers. The scan is then of vectors with those erased,
            set against the untouched ones and against erasing as many random directions.
        untrained: also scan each model with random weights.
        C, alpha: the strengths to choose from, as in scikit-learn. By default, a wide path.
        shuffles: how many shuffles of the labels give the p-value. `seed` draws them and the folds.
        steering_controls: how many directions from shuffled labels the best probe keeps, for
            `dose_response` to set its own against.
        cache: a folder that keeps vectors and results, so that a scan carries on where it stopped.
        reading: any options of `Encoder`, such as `pooling`, `revision`, `site` or `dtype`.
    """
    settings = _Settings(
        probe=probe, objective=objective, C=C, alpha=alpha, standardize=standardize,
        untrained=untrained, folds=folds, shuffles=shuffles, seed=seed, f1_without=f1_without,
        steering_controls=steering_controls, tokens=tokens, combine=combine,
    )  # fmt: skip
    options = TrainerOptions(accelerator=resolve_device(device))
    encoders = encoders_of(model, reading, cache, device)
    if not encoders and (spans is not None or tokens):
        option = "tokens" if tokens else "spans"
        raise InputError(f"{option}: only for texts and a model, not for vectors")
    if combine is not None and not tokens:
        raise InputError('combine is for a probe of tokens, so add tokens="all" or tokens="reply"')
    if not encoders and untrained:
        raise InputError("untrained=True needs texts and a model")
    if answers is None and prompt is not None:
        raise InputError("prompt= asks the model for its own answer, so give answers= too")
    if answers is not None and (not encoders or (spans is not None and not tokens)):
        raise InputError("answers: only for whole texts and a model")
    asking = _Asking(
        settings, encoders, layers, erase, also_test, also_train, beyond, positive, groups is False,
        answers, prompt, scores_by,
    )  # fmt: skip
    groups = None if groups is False else groups
    columns: Mapping[Any, Any] = labels if isinstance(labels, Mapping) else {None: labels}
    if not columns or len({*map(str, columns)}) < len(columns):
        raise InputError(f"labels needs columns under distinct names, but has {list(columns)}")
    # Every question is checked before the first is answered.
    asked = {
        name: asking.of(name, DataSet(inputs, column, groups, spans, splits))
        for name, column in columns.items()
    }
    root = store_for(encoders, cache)
    with last_model_kept() if also_test else nullcontext():
        found = {name: answer_of(*each, settings, options, root) for name, each in asked.items()}
    return Scans.of(found) if isinstance(labels, Mapping) else found[None]


@dataclass(frozen=True)
class _Asking:
    """The arguments that all the questions of one call share."""

    settings: _Settings
    encoders: Sequence["Encoder"]
    layers: Wanted
    erase: Any
    also_test: Any
    also_train: Any
    beyond: Any
    positive: Any
    as_independent: bool
    answers: Any
    prompt: Any
    scores_by: Any
    in_memory: InMemory = field(default_factory=dict)  # so that a model reads the texts once

    def of(self, label: Any, given: DataSet) -> tuple[Question, Dataset, Any]:
        """Return the question of one label, with its data set and the caller's index."""
        settings, spans = self.settings, given.spans
        name = label if label is not None else getattr(given.labels, "name", None) or "labels"
        name = str(name).encode(errors="replace").decode()
        by_token = bool(settings.tokens)
        given, index = checked(
            given, by_token=by_token, erase=self.erase, beyond=self.beyond, scores_by=self.scores_by
        )
        if added := other_sets("also_train", self.also_train, spans, label, by_token=by_token):
            if self.erase is not None or self.beyond or self.scores_by is not None:
                raise InputError(
                    "erase, beyond and scores_by lack also_train's rows; join the sets first"
                )
            given, index = joined(given, added, texts=bool(self.encoders))
        positive = self.positive.get(label) if isinstance(self.positive, Mapping) else self.positive
        total, texts, arrays = len(cells("labels", given.labels, wide=True)), None, {}
        if self.encoders:
            texts = cells("inputs", given.inputs, total)
        else:
            arrays = own_arrays("inputs", given.inputs, total)
        keys = chosen_keys(self.layers, list(arrays), "inputs") if arrays else ()
        dataset = Dataset.of(
            given.labels, groups=False if self.as_independent else given.groups,
            splits=given.splits, objective=settings.objective,
            positive=positive,
            folds=settings.folds or (None if given.splits else USUAL_FOLDS), seed=settings.seed,
            texts=texts, vectors=(dense(arrays[key][1]) for key in keys),
        ).erasing(self.erase)  # fmt: skip
        rows, parts = dataset.rows, None
        if added:
            check_common_labels(rows, index)
            parts = index.get_level_values(0)[dataset.examples.rows[:, 0]].tolist()

        grid, unpooled = self._probes(dataset)
        if self.encoders:
            about = dataset, given.inputs, self.layers, name, self.encoders, self.in_memory
            sites = text_sites(
                *about,
                untrained=settings.untrained,
                unpooled=unpooled,
                **self._asked(label, dataset),
            )
        else:
            sites = array_sites(dataset, arrays, keys, name)
        data = replace(sites.data, f1_without=settings.f1_without or ())
        left_out_of_f1(data, dataset.examples.classes)
        tested = other_sets("also_test", self.also_test, spans, label, by_token=by_token)
        question = Question(
            *(data, sites.probed, grid, settings.shuffles, settings.seed, dataset.erasure),
            *(sites.embeddings, sites.untrained, sites.texts, parts),
            transfer=[transfer_set(*each, given, rows, sites) for each in tested.items()],
            beyond=dataset.confounds(self.beyond),
            answers=sites.answers,
            breakdowns={
                column: [own[row] for row in dataset.examples.rows[:, 0].tolist()]
                for column, own in breakdowns_of(self.scores_by, total).items()
            },
        )
        question.fits_at(sites.probed[0], dataset.erasure)  # refuses a probe that does not suit
        return question, dataset, index

    def _asked(self, label: Any, dataset: Dataset) -> dict[str, Any]:
        """Return the answer for each class in turn, and the prompt, if the model is to be asked."""
        given, classes, prompt = self.answers, dataset.rows.classes, self.prompt
        if label is not None and isinstance(given, Mapping):
            given = given.get(
                label, given if all(isinstance(v, str) for v in given.values()) else None
            )
        if given is None:
            return {}
        if dataset.rows.objective != "classes" or not isinstance(given, Mapping):
            raise InputError(
                'answers needs classes, with words for each: {1: " true", 0: " false"}'
            )
        words = [given.get(each, given.get(str(each))) for each in classes]
        if len(given) != len(classes) or not all(isinstance(w, str) and w.strip() for w in words):
            raise InputError(
                f"answers needs words for just the classes {classes!r:.200}, not {given!r:.200}"
            )
        if not (prompt is None or isinstance(prompt, str) or is_chat(prompt)):
            raise InputError(f"prompt must be one text or one list of messages, not {prompt!r:.60}")
        return {
            "answers": words,
            "prompt": Chat.of(prompt, "prompt").messages if is_chat(prompt) else prompt,
        }

    def _probes(self, dataset: Dataset) -> tuple[Grid, str | None]:
        """Return the probes to choose from, and the tokens that they read, if none are pooled."""
        settings, rows = self.settings, dataset.rows
        solver = settings.probe or default_solver(rows.objective)
        usual = TOKEN_C_PATH if settings.tokens and solver == "logistic" else None
        strengths = {"C": settings.C or usual, "alpha": settings.alpha}
        probes = named_probes([solver], strengths, [Probe()])
        probes = [replace(probe, windows=settings.windows) for probe in probes]
        grid = Grid(probes, standardize=settings.standardize)
        if settings.tokens:
            if rows.objective != "classes" or len(rows.classes) != 2:
                raise InputError("tokens= needs two classes. Give whether each text has the label")
            if positive_class(dataset.data, dataset.examples.classes) is None:
                raise InputError(
                    "a probe of tokens looks for the passages of one class, so name it: "
                    f"positive={rows.classes[1]!r} or positive={rows.classes[0]!r}"
                )
            return grid, EVERY_TOKEN if settings.tokens == "all" else REPLY_TOKENS
        if not SOLVERS[solver].pools:
            return grid, None
        # It trains a fit at a time, and on labels that it gets right it would never stop.
        return replace(grid, max_steps=[max(ATTENTION_STEPS, len(rows.kept) // 4)]), TOKENS
