"""The one error that the commands show without a traceback."""

from probing.printable import visible


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the way out."""

    def __str__(self) -> str:
        """It may quote a file, which must not get to steer the terminal."""
        return "\n".join(map(visible, super().__str__().split("\n")))
