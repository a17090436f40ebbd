"""The model's own answer as a baseline: as it is, calibrated, and as something to go beyond."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probing.core.contrasts import as_log_odds, contrasted, credits
from probing.core.examples import Floats
from probing.core.objectives import OBJECTIVES
from probing.core.records import PairLengths
from probing.core.spec import Data
from probing.corpus.confounds import Confound
from probing.engine import learners
from probing.engine.design import Design
from probing.engine.validation import Validation, validate
from probing.findings.scans import MODEL_ANSWER


@dataclass(frozen=True, eq=False)
class ModelAnswer:
    """The log probabilities that a model gives, for each example.

    They are [N, K], of each class's answer; or for pairs [N, 2], of the text and its length.
    """

    given: Floats
    data: Data
    design: Design

    @cached_property
    def outputs(self) -> Floats:
        """The model's choice, as a probe's logits."""
        if (items := self.design.examples.items) is None:
            return np.asarray(self.given - self.given.mean(1, keepdims=True))
        return np.outer(as_log_odds(self.given[:, 0], items), [-0.5, 0.5])

    @cached_property
    def raw(self) -> Validation:
        def answer(tasks: "list[learners.Task]") -> learners.Step:
            return learners.Step([self.outputs[task.scored] for task in tasks])

        return self._validated(lambda tasks: iter([answer([*tasks])]))

    @cached_property
    def calibrated(self) -> Validation:
        """A linear probe on the log probabilities, which may shift, scale or turn the choice."""
        examples = self.design.examples
        return self._validated(
            learners.on_features(self._margins, self.data, examples, standardize=True)
        )

    @property
    def confound(self) -> Confound | None:
        """The answer as something that a probe must go beyond, unless it is always the same."""
        rows = np.arange(len(self.given))
        if not np.ptp(self._margins, axis=0).any():
            return None
        return Confound.of(MODEL_ANSWER, self._margins.round(4), len(rows), rows)

    def lengths(self) -> PairLengths:
        """Return how the tested pairs' lengths, in tokens, go with the model's choice."""
        examples, tested = self.design.examples, self.design.tested
        assert examples.items is not None
        (chances, lengths), labels, items = (
            self.given[tested].T,
            examples.labels[tested],
            examples.items[tested],
        )
        unequal = np.isin(items, items[contrasted(lengths, items) != 0])
        right, equal = credits(chances, labels, items), ~unequal & (labels == 1)
        return PairLengths(
            unequal=float(unequal[labels == 1].mean()),
            shorter=float(credits(-lengths, labels, items).sum() / labels.sum()),
            equal_pairs=int(equal.sum()),
            right_if_equal=float(right[equal].mean()) if equal.any() else None,
        )

    @cached_property
    def _margins(self) -> Floats:
        if (items := self.design.examples.items) is None:
            return np.asarray(self.given[:, 1:] - self.given[:, :1])
        return np.asarray(contrasted(self.given[:, :1], items))

    def _validated(self, learner: learners.Learner) -> Validation:
        return validate(learner, self.design, OBJECTIVES[self.data.objective])
