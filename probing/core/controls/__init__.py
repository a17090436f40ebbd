"""The controls, by their `task.unit`. Each is drawn once, for all three splits."""

from probing.core.controls.base import Control, Posterior
from probing.core.controls.by_token import ByToken
from probing.core.controls.by_type import ByType
from probing.core.controls.shuffled import Shuffled, ShuffledGroups, SwappedGroups

CONTROLS: dict[str, Control] = {
    "token": ByToken(),
    "type": ByType(),
    "shuffled": Shuffled(),
    "shuffled_groups": ShuffledGroups(),
    "swapped_groups": SwappedGroups(),
}

__all__ = ["CONTROLS", "Control", "Posterior"]
