"""Which members are stepped together, and by what."""

from collections.abc import Sequence

from probing.training.compiled import library
from probing.training.compiled.stack import OBJECTIVES, CompiledStack, compiled_stacks
from probing.training.member import Member
from probing.training.stack import Stack, torch_stacks

AnyStack = Stack | CompiledStack


def make_stacks(members: Sequence[Member], workers: int) -> list[AnyStack]:
    """Stack built-in members of one shape, largest stack first so that workers finish together."""
    if not members:
        return []
    view = members[0].view
    suited = view.targets.is_cpu and type(view.objective) in OBJECTIVES
    stacks: Sequence[AnyStack]
    if suited and (kernel := library.kernel()):
        stacks = compiled_stacks(members, workers, kernel)
    else:
        stacks = torch_stacks(members, workers)
    return sorted(stacks, key=lambda stack: -len(stack.members))
