"""What a probe predicts, and how it is judged. Importing this loads no torch."""

from probing.objectives.base import Objective, Outputs, Predictions
from probing.objectives.classes import Classes
from probing.objectives.numbers import Numbers

OBJECTIVES: dict[str, Objective] = {"classes": Classes(), "numbers": Numbers()}

__all__ = ["OBJECTIVES", "Objective", "Outputs", "Predictions"]
