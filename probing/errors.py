"""The one error that the commands show without a traceback."""


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the cause and the way out."""
