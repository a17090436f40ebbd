"""Reading CoNLL-U files, checked line by line. Flair would skip what it cannot read."""

import re
from collections.abc import Sequence
from pathlib import Path

from probing.corpus.treebanks.corpus import MISSING, OPENS, SURFACE, WORD, Sentence
from probing.corpus.treebanks.text_file import (
    QUOTED,
    Line,
    Row,
    TextFile,
    new_document,
    quote,
    stated_columns,
)
from probing.errors import InputError

_FIELDS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_KEPT = {WORD: 1, "upos": 3, "xpos": 4, "feats": 5, "head": 6, "deprel": 7}
_RANGE = re.compile(r"([1-9][0-9]{0,8})-([1-9][0-9]{0,8})")
_EMPTY_NODE = re.compile(r"([0-9]{1,9})\.[1-9][0-9]*")
_FEATS = re.compile(r"_|[^\s=|]+=[^\s=|]+(\|[^\s=|]+=[^\s=|]+)*")


def check_conllu(file: TextFile) -> list[Sentence]:
    """Return the syntactic words of each sentence, and refuse the first malformed line."""
    sentences = []
    forms: list[Line] = []
    opening: Sentence = {}  # the mark for the next sentence, if a document starts with it
    for block in file.blocks():
        for number, names in stated_columns([block]):
            if len(names) != len(_FIELDS) or any(
                names[at].upper() != _FIELDS[at] for at in (0, *_KEPT.values())
            ):
                raise file.error(
                    number,
                    f"the columns are {' '.join(names)}, not CoNLL-U's own. Read this file with "
                    "corpus=columns, or convert it",
                )
        for _, line in block:
            if line.startswith("#") and (document := new_document(line)) is not None:
                opening = {OPENS: [document]}
        lines = [(number, line) for number, line in block if not line.startswith("#")]
        if lines:
            rows = _check_sentence(file, lines)
            forms.extend((number, fields[_KEPT[WORD]]) for number, fields in rows)
            columns = {name: [row[at] for _, row in rows] for name, at in _KEPT.items()}
            sentences.append(columns | {SURFACE: _surfaces(lines, columns[WORD])} | opening)
            opening = {}
    file.check_quoting(forms)
    if not sentences:
        raise InputError(f"{file.path} has no sentences: it is empty, or holds only comments")
    return sentences


def find_heads(paths: Sequence[Path], heads: Sequence[str]) -> tuple[TextFile, int] | None:
    """Return the file and the line of the first sentence with these heads."""
    for file in map(TextFile.read, paths):
        for block in file.blocks():
            rows = [(number, line.split("\t")) for number, line in block]
            words = [(number, fields) for number, fields in rows if fields[0].isdigit()]
            if [fields[_KEPT["head"]] for _, fields in words] == list(heads):
                return file, words[0][0]
    return None


def _surfaces(lines: list[Line], words: list[str]) -> list[str]:
    """Return each word as written. The first word of a contraction such as `du` holds all of it."""
    surfaces: list[str] = []
    for _, line in lines:
        word_id, form, *_, misc = line.split("\t")
        first, _, last = word_id.partition("-")
        if first != str(len(surfaces) + 1):  # an empty node, or a word of the last range
            continue
        own = words[len(surfaces) : int(last or first)]
        space = "" if "SpaceAfter=No" in misc.strip().split("|") else " "
        if "".join(own) == form:
            surfaces += [*own[:-1], own[-1] + space]
        else:
            surfaces += [form + space, *[""] * (len(own) - 1)]
    return surfaces


def _check_sentence(file: TextFile, lines: list[Line]) -> list[Row]:
    rows: list[Row] = []
    range_line = range_end = 0
    for number, line in lines:
        fields = line.split("\t")
        if line.startswith('"'):
            raise file.error(number, f"{quote(line)} {QUOTED}")
        if len(fields) != len(_FIELDS):
            raise file.error(number, _explain_width(line, len(fields)))
        if "" in fields:
            name = _FIELDS[fields.index("")]
            raise file.error(number, f"{name} is empty; write _ where there is no value")
        expected = len(rows) + 1
        if fields[0] == str(expected):
            rows.append((number, fields))
        elif span := _RANGE.fullmatch(fields[0]):
            if not range_end < int(span[1]) == expected < int(span[2]):
                raise file.error(
                    number,
                    f"the range {fields[0]} should start at the next word, {expected}, "
                    "cover two words or more, and overlap no other",
                )
            range_line, range_end = number, int(span[2])
        elif not ((node := _EMPTY_NODE.fullmatch(fields[0])) and int(node[1]) == len(rows)):
            raise file.error(number, _explain_id(fields[0], expected))
    if range_end > len(rows):
        raise file.error(
            range_line, f"the range ends at {range_end}, but the last word is {len(rows)}"
        )
    if not rows:
        raise file.error(lines[0][0], "this sentence has only empty nodes, and no word")
    file.check_length(lines[0][0], len(rows))
    heads = {MISSING, *map(str, range(len(rows) + 1))}
    for number, fields in rows:
        if cause := _fault_in_word(fields, heads):
            raise file.error(number, cause)
    return rows


def _fault_in_word(fields: list[str], heads: set[str]) -> str | None:
    word_id, form, _, upos, xpos, feats, head, deprel, _, _ = fields
    if form != form.strip(" "):
        return f"FORM {quote(form)} starts or ends with a space; remove it"
    for name, value in (("UPOS", upos), ("XPOS", xpos), ("DEPREL", deprel)):
        if value != value.strip():
            return f"{name} {quote(value)} starts or ends with a space; remove it"
    if not _FEATS.fullmatch(feats):
        return f"FEATS {quote(feats)} should be _ or pairs such as Case=Nom|Number=Sing"
    if head not in heads:
        return (
            f"HEAD {quote(head)} should be _, 0 or the ID of a word, but a blank line or the "
            f"file's end closes this sentence after word {len(heads) - 2}"
        )
    if head == word_id:
        return f"word {word_id} is its own HEAD; the root's HEAD is 0"
    return None


def _explain_width(line: str, width: int) -> str:
    if len(line.split()) >= len(_FIELDS) > width and line[0].isdigit():
        return f"columns are separated by spaces, but CoNLL-U needs tabs: {quote(line)}"
    if width == 1:
        return (
            f"{quote(line)} is neither a word (10 columns separated by tabs) "
            "nor a comment (starting with #)"
        )
    return f"found {width} columns, but CoNLL-U has 10, separated by tabs: {quote(line)}"


def _explain_id(found: str, expected: int) -> str:
    way_out = (
        "a blank line must come before a new sentence"
        if found == "1"
        else "a sentence's IDs count from 1, with no gap and no blank line among them"
    )
    return f"expected ID {expected} but found {quote(found)}; {way_out}"
