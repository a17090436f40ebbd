"""Advice in the caller's own terms.

One fault can reach a user of `train.py`, of Python or of a command with flags. Messages name
options as `train.py` or Python has them, and each way in rewrites those that it spells otherwise.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from probing.errors import InputError

KEYS = (  # of train.py's `encoder` and `paths`
    *("as_written", "batch_size", "bos", "cache", "code", "device", "device_map", "dtype"),
    *("every_layer", "final_norm", "folder", "kind", "layer", "loaded", "mix", "name", "path"),
    *("pooling", "report", "revision", "root", "seed", "site", "storage", "template_options"),
    *("truncate", "trust_remote_code", "untrained", "url"),
)
_USERS_OWN = "|".join(  # text that stays as it is
    (
        r"(?<!\w)'(?:[^'\\\n]|\\.)*'(?!\w)",  # as `repr` writes it
        r"""(?<![\w=])"[^"\n]*'[^"\n]*"(?!\w)""",  # and if it holds an apostrophe
        r"(?<!\w)'[^'\n]{59}",  # and if a message cut it short
        r"“[^”\n]*”",
        r"(?<!\S)(?!encoder\.\w+=|paths\.\w+=)\S+\.(?:csv|tsv|jsonl?|parquet|xlsx|npy|txt|gz)\b",
    )
)
_ASIDE = r"(?P<aside> \(for train\.py, [^)]*\))"
# A model's own modules have names like encoder.layer.7, and those are no keys.
_KEY = (
    rf"(?<![\w./=])(?:encoder|paths)\.(?P<name>{'|'.join(KEYS)})(?!\w|\.[\w*])"
    r"(?:=(?P<value>true|false|null)\b)?"
)
_ARGUMENT = r"""(?<![\w./-])(?P<name>[A-Za-z_0-9]+)=(?:"(?P<quoted>[^"]*)"|(?P<flag>True|False))?"""
_IN_PYTHON = {"name": "model", "layer": "layers"}
_VALUES = {"true": "True", "false": "False", "null": "None"}
_NEGATED = {"groups": "--no-grouping"}


def for_python(message: str) -> str:
    """Return a message with `train.py`'s keys as arguments: encoder.name=x becomes model=x."""

    def argument(found: re.Match[str]) -> str:
        if not found["name"]:
            return "" if found["aside"] else found[0]
        name = _IN_PYTHON.get(found["name"], found["name"])
        if found["value"]:
            return f"{name}={_VALUES[found['value']]}"
        return name if message[found.end() : found.end() + 1] == "=" else f"{name}="

    return re.sub(f"{_USERS_OWN}|{_ASIDE}|{_KEY}", argument, message)


def for_flags(
    message: str, options: Collection[str], phrases: Mapping[str, str] | None = None
) -> str:
    """Return a message with those of Python's arguments that are among `options` as flags.

    `phrases` holds a command's own words for advice that no flag of the same name can follow.
    """

    def flag(found: re.Match[str]) -> str:
        name = found["name"] or ""
        if found["flag"] == "False" and (name in _NEGATED or name in options):
            return _NEGATED.get(name, f"--no-{name.replace('_', '-')}")
        if name not in options:
            return found[0]
        has_value = found["quoted"] or (
            not found["flag"] and re.match(r"[^\s,.;]|\.\S", rest(found))
        )
        return f"--{name.replace('_', '-')}{' ' if has_value else ''}{found['quoted'] or ''}"

    def rest(found: re.Match[str]) -> str:
        return found.string[found.end() :]

    own = phrases or {}
    pattern = "|".join([_USERS_OWN, *map(re.escape, own), _ARGUMENT])
    return re.sub(pattern, lambda found: own.get(found[0]) or flag(found), for_python(message))


@contextmanager
def advice(rewrite: Callable[[str], str] = for_python) -> Iterator[None]:
    """Rewrite the message of any error in the caller's input. It also serves as a decorator."""
    try:
        yield
    except InputError as error:
        error.args = (rewrite(str(error.args[0])),)
        raise
