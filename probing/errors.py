"""The one error that the commands show without a traceback, and a lack of memory turned into it."""

from probing.printable import visible


class InputError(ValueError):
    """An error in what the user gave. The message names the cause and the way out."""

    def __str__(self) -> str:
        """Escape control characters, since a quoted file must not get to steer the terminal."""
        return "\n".join(map(visible, super().__str__().split("\n")))
