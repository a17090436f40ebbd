"""What a probe predicts, and how it is judged. Importing this loads no torch."""

from probing.core.objectives.base import Objective, Outputs, Predictions, constant
from probing.core.objectives.classes import Classes
from probing.core.objectives.label_sets import LabelSets
from probing.core.objectives.numbers import Numbers
from probing.core.objectives.trees import TreeDepth, TreeDistance

OBJECTIVES: dict[str, Objective] = {"classes": Classes(), "numbers": Numbers()}
OBJECTIVES |= {
    "multilabel": LabelSets(),
    "tree_distance": TreeDistance(),
    "tree_depth": TreeDepth(),
}

__all__ = ["OBJECTIVES", "Objective", "Outputs", "Predictions", "constant"]
