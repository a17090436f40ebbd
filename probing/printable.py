"""Users' text as it may be shown."""

import re

# Control characters, lone surrogates, overrides of the writing direction, and what XML forbids.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Return the text as one line, escaping each character that a terminal or a page acts on."""
    return _UNSHOWABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def visible_lines(text: str) -> str:
    """Return a message of several lines, with each line escaped as `visible` does."""
    return "\n".join(map(visible, text.split("\n")))
