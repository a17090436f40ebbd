"""The one error that the commands show without a traceback, and a lack of memory turned into it."""

from collections.abc import Iterator
from contextlib import contextmanager

from probing.printable import visible_lines

_NO_MEMORY = ("out of memory", "can't allocate memory", "cannot allocate memory")


class InputError(ValueError):
    """An error in what the user gave. The message names the cause and the way out."""

    def __str__(self) -> str:
        """Escape control characters, since a quoted file must not get to steer the terminal."""
        return visible_lines(super().__str__())


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether memory ran out. torch raises a plain RuntimeError on the CPU and on mps."""
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in _NO_MEMORY)


@contextmanager
def memory_explained(name: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            f"{name} ran out of memory. These options of the encoder help: dtype=bfloat16 halves "
            "the weights, device_map=auto spreads them over GPUs and the CPU, batch_size=1 reads "
            "less at once, and storage=float16 halves the vectors. So do fewer layers, shorter "
            "texts and a quantized checkpoint"
        ) from error
