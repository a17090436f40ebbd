"""Linear probes as scikit-learn estimators, which tune their own strength as `scan` does."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from probing.core.objectives import OBJECTIVES
from probing.core.solvers import default_solver
from probing.core.spec import Representation
from probing.corpus.dataset import Dataset
from probing.corpus.rows import Rows
from probing.devices import Device
from probing.encoders.vectors import as_table
from probing.engine.design import Design
from probing.engine.grid import Grid, solved_probes
from probing.engine.learners import Probes
from probing.engine.validation import validate
from probing.errors import InputError
from probing.findings.models import UNNAMED
from probing.torch_state import plain_torch
from probing.training.options import TrainerOptions
from probing.training.workload import Workload

Strengths = float | Sequence[float] | None
_FLOATS = [np.float64, np.float32]


@dataclass(eq=False, repr=False)
class _LinearProbe(BaseEstimator):  # type: ignore[misc]
    _: KW_ONLY
    folds: int = 5
    standardize: bool = True
    seed: int = 0
    device: Device = "cpu"

    @plain_torch()
    def _fit(self, X: Any, y: Any, groups: Any, objective: str, strengths: Strengths) -> float:
        """Choose a strength by cross-validation, train on all rows, and return that strength."""
        path = None if strengths is None else np.ravel(strengths).tolist()
        if path is not None and not (path and all(0 < each < np.inf for each in path)):
            raise InputError(f"the strengths must be numbers above 0, not {strengths!r}")
        rows = Rows.of(y, groups, objective, least=2)
        if (folds := min(self.folds, len(rows.group_names))) < 2:
            raise InputError("choosing a strength needs 2 folds or more, and as many groups")
        dataset, name = (
            Dataset.in_folds(rows, folds, self.seed),
            Representation(UNNAMED, "", X.shape[1]),
        )
        probes = solved_probes(default_solver(objective), path)
        fits = Grid(probes, ["probing"], standardize=self.standardize).fits(dataset.data, [name])
        workload = Workload(dataset.examples, {name: as_table("X", X)})
        learner = Probes(fits, workload, TrainerOptions(accelerator=self.device))
        design, choice = Design.of(dataset.data, dataset.examples).choosing_only(), 0
        if len(fits) > 1:
            choice = int(validate(learner, design, OBJECTIVES[objective]).candidates[-1])
        self.probe_ = learner.trained(choice, design.training)
        self.coef_, self.intercept_ = self.probe_.direction, self.probe_.bias
        return fits[choice].probe.strength or 0.0

    def _outputs(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        vectors = validate_data(self, X, reset=False, dtype=_FLOATS)
        return np.asarray(vectors @ self.coef_.T + self.intercept_)


@dataclass(eq=False, repr=False)
class ProbeClassifier(ClassifierMixin, _LinearProbe):  # type: ignore[misc]
    """Logistic regression on standardised inputs, which chooses its own `C` by held-out loss.

    After `fit` it has `C_`, `coef_`, `intercept_`, `classes_`, and `probe_`, which can be saved.

    Args:
        C: the strengths to choose from. By default, a wide path.
        folds: the number of folds in the cross-validation that chooses; `seed` draws them.
    """

    C: Strengths = None

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the probe. Rows that share a value of `groups` stay in one fold."""
        X, y = validate_data(self, X, y, ensure_min_samples=2, dtype=_FLOATS)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {self.classes_[0]!r}")
        self.C_ = self._fit(X, numbers, groups, "classes", self.C)
        self.probe_.classes = tuple(self.classes_.tolist())
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return each class's logit or, for two classes, the log odds of the second."""
        logits = self._outputs(X)
        return logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each row's probabilities, in the order of `classes_`."""
        logits = self._outputs(X)
        if len(self.classes_) == 2:
            logits = np.hstack([np.zeros_like(logits), logits])
        return np.asarray(special.softmax(logits, 1))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most probable class."""
        numbers = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[numbers])


@dataclass(eq=False, repr=False)
class ProbeRegressor(RegressorMixin, _LinearProbe):  # type: ignore[misc]
    """Ridge regression on standardised inputs, which chooses its own `alpha` by held-out loss.

    It is as `ProbeClassifier`, with `alpha` and `alpha_` in place of `C` and `C_`.
    """

    alpha: Strengths = None

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the probe to one or several columns. Rows of one group stay in one fold."""
        options = {"multi_output": True, "y_numeric": True, "ensure_min_samples": 2}
        X, y = validate_data(self, X, y, dtype=_FLOATS, **options)
        self.alpha_ = self._fit(X, y.astype(np.float64), groups, "numbers", self.alpha)
        if y.ndim == 2:  # scikit-learn keeps the axis of a single column
            self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return the predicted numbers of each row."""
        return self._outputs(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
