"""The controls, by their `task.unit`. Each is drawn once, for all three splits."""

from probing.controls.base import Control, Posterior
from probing.controls.by_token import ByToken
from probing.controls.by_type import ByType
from probing.controls.shuffled import Shuffled
from probing.controls.shuffled_groups import ShuffledGroups

CONTROLS: dict[str, Control] = {
    "token": ByToken(),
    "type": ByType(),
    "shuffled": Shuffled(),
    "shuffled_groups": ShuffledGroups(),
}

__all__ = ["CONTROLS", "Control", "Posterior"]
