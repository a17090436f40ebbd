"""One class for each example: logits under the cross entropy."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from probing.core.examples import Examples, Floats, Ints, Labels
from probing.core.objectives.base import Objective, Outputs, Predictions, summarise
from probing.core.objectives.numbering import class_array, number
from probing.core.records import Summary
from probing.core.spec import Split

if TYPE_CHECKING:
    from torch import Tensor

UNSEEN_COUNT = 0.5  # what a class that training lacks counts as, so that its loss is finite
MOST_LOGITS = 2**22  # that are copied at once


def log_prior(counts: Ints | Sequence[int]) -> Floats:
    seen = np.maximum(counts, UNSEEN_COUNT)
    return np.asarray(np.log(seen / seen.sum()))


class Classes(Objective):
    exclusive = True

    def encode(self, values: Sequence[Any], name: str) -> tuple[tuple[Any, ...], Labels]:
        labels, classes = number(name, values)
        return tuple(classes), labels

    def fault(self, train: Labels, names: Sequence[str]) -> str | None:
        if len(seen := np.unique(train)) > 1:
            return None
        return f"the training labels are all {names[seen[0]]!r}; probing needs two classes or more"

    def prior(self, train: Labels, outputs: int) -> Floats:
        return log_prior(np.bincount(train, minlength=outputs))

    def losses(self, scored: Predictions, dev: Predictions) -> Floats:
        import torch

        outputs = scored.outputs
        labels = np.broadcast_to(scored.labels, outputs.shape[:-1])[..., None]
        losses = np.empty(labels.shape)
        size = max(1, MOST_LOGITS // math.prod([*outputs.shape[:-2], outputs.shape[-1]]))
        for start in range(0, outputs.shape[-2], size):
            some = np.s_[..., start : start + size, :]
            log_q = torch.from_numpy(np.require(outputs[some], requirements="W")).log_softmax(-1)
            losses[some] = -np.take_along_axis(log_q.numpy(), labels[some], -1)
        return losses[..., 0]

    def training_loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets)

    def gradient(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        # (softmax - one hot) / n
        delta = outputs.softmax(1).scatter_(1, targets.unsqueeze(1), -1.0, reduce="add")
        return delta.div_(outputs.shape[2])

    def draw_like(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        counts = examples.label_counts("train")
        return generator.choice(len(counts), count, p=counts / counts.sum())

    def draw_blind(self, examples: Examples, count: int, generator: np.random.Generator) -> Labels:
        return generator.integers(len(examples.classes), size=count)

    def as_columns(self, labels: Labels, outputs: int) -> Any:
        from scipy import sparse

        return sparse.eye_array(outputs, format="csr")[labels]

    def widened(self, outputs: Outputs, prior: Floats) -> Outputs:
        from scipy import special

        return super().widened(special.log_softmax(outputs, -1), prior)

    def guesses(self, outputs: Outputs) -> Labels:
        return np.asarray(outputs.argmax(-1))

    def named(self, labels: Labels, classes: Sequence[Any]) -> NDArray[Any]:
        return np.asarray(class_array(classes)[labels])

    def probabilities(self, outputs: Outputs) -> Floats:
        from scipy import special

        return np.asarray(special.softmax(outputs.astype(np.float64), -1))

    def hits(self, scored: Predictions) -> NDArray[np.bool_] | None:
        if scored.items is not None:  # it is an item that is right or wrong, and not a row
            return None
        return np.asarray(self.guesses(scored.outputs) == scored.labels)

    def uniform_bits(self, outputs: int) -> float:
        return math.log2(outputs)

    def summary(self, examples: Examples) -> Summary:
        majority = int(examples.label_counts("train").argmax())
        lookup = None if examples.forms is None else _lookup(examples, majority)

        def of(split: Split) -> tuple[tuple[int, ...], float, float | None]:
            part = examples.splits[split]
            labels = examples.labels[part]
            return (
                tuple(examples.label_counts(split).tolist()),
                float(np.mean(labels == majority)),
                None if lookup is None else float(np.mean(labels == lookup[part])),
            )

        return summarise(examples, of)


def _lookup(examples: Examples, majority: int) -> Ints:
    """Guess each example's label as its form's commonest in training, or else as `majority`."""
    forms, train, classes = examples.example_forms(), examples.splits["train"], examples.classes
    pairs, counts = np.unique(
        forms[train] * len(classes) + examples.labels[train], return_counts=True
    )
    form, label = np.divmod(pairs, len(classes))
    # Most frequent first; a tie goes to the label that is more frequent over all forms.
    order = np.lexsort((-examples.label_counts("train")[label], -counts))
    seen, first = np.unique(form[order], return_index=True)
    best = np.full(forms.max() + 1, majority)
    best[seen] = label[order][first]
    return best[forms]
