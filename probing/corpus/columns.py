"""Reading files with one word on each line, such as named-entity sets."""

import re
from collections import Counter

from probing.corpus.corpus import WORD, Sentence
from probing.corpus.settings import CorpusSpec
from probing.corpus.text import TextFile, quote
from probing.errors import InputError

_DOCUMENT_START = "-DOCSTART-"
_HEADINGS = {"word", "words", "token", "tokens", "text", "form"}

Row = tuple[int, list[str]]


def read_columns(file: TextFile, spec: CorpusSpec) -> list[Sentence]:
    blocks = list(file.blocks())
    if spec.header and blocks:
        del blocks[0][0]
    sentences: list[list[Row]] = []
    for block in blocks:
        sentences.append([])
        for number, line in block:
            if line.split(maxsplit=1)[0] == _DOCUMENT_START:
                sentences.append([])
            elif not (spec.comment and line.startswith(spec.comment)):
                sentences[-1].append((number, _split_line(file, number, line, spec)))
            elif sentences[-1]:
                raise file.error(
                    number,
                    f"{quote(line)} starts like a comment, but is inside a sentence. If it is a "
                    "word, make corpus.comment longer, so that only comments match it",
                )
    sentences = [rows for rows in sentences if rows]
    if not sentences:
        raise InputError(f"{file.path} has no sentences: it is empty, or holds only comments")
    for rows in sentences:
        file.check_length(rows[0][0], len(rows))
    _refuse_heading(file, sentences, spec)
    return [
        {name: [fields[index] for _, fields in rows] for index, name in enumerate(spec.columns)}
        for rows in sentences
    ]


def _split_line(file: TextFile, number: int, line: str, spec: CorpusSpec) -> list[str]:
    if "\0" in line:
        raise file.error(number, "the line holds NUL bytes, as UTF-16 does; save it as UTF-8")
    # Not str.split(), which also breaks at the no-break space in a word such as 10 000.
    if spec.delimiter == "tab":
        fields = [field.strip(" ") for field in line.split("\t")]
    else:
        fields = re.split(r"[ \t]+", line.lstrip(" \t"))
    if len(fields) != len(spec.columns):
        if line.startswith("#") and spec.comment is None:
            way_out = "If this is a comment, set corpus.comment to how comments start"
        elif spec.delimiter != "tab" and line.count("\t") == len(spec.columns) - 1:
            way_out = "If words hold spaces, set corpus.delimiter=tab"
        else:
            separator = "tabs" if spec.delimiter == "tab" else "spaces or tabs"
            way_out = f"Name every column there, and separate them by {separator}"
        raise file.error(
            number,
            f"found {len(fields)} column(s) in {quote(line)}, but corpus.columns is "
            f"[{','.join(spec.columns)}]. {way_out}",
        )
    for name, value in zip(spec.columns, fields, strict=True):
        if not value:
            raise file.error(number, f"the column {name} is empty; write _ for no value")
        if name != WORD and value != value.strip():
            raise file.error(number, f"{name} {quote(value)} starts or ends with a space")
    return fields


def _refuse_heading(file: TextFile, sentences: list[list[Row]], spec: CorpusSpec) -> None:
    """A header or a comment may have as many columns as a word, but has labels that no word has."""
    word = spec.columns.index(WORD)
    suspects = [rows[0] for rows in sentences if rows[0][1][word].startswith("#")]
    if not spec.header and sentences[0][0][1][word].lower() in _HEADINGS:
        suspects.append(sentences[0][0])
    if not suspects or len(spec.columns) == 1:
        return
    lines = {number for number, _ in suspects}
    known = Counter(
        cell
        for rows in sentences
        for number, fields in rows
        if number not in lines
        for cell in enumerate(fields)
    )
    for number, fields in sorted(suspects):
        if not any(known[cell] or cell[1] == "#" for cell in enumerate(fields) if cell[0] != word):
            raise file.error(
                number,
                f"{quote(' '.join(fields))} looks like a header or a comment, as no other word "
                "has its labels. Remove it, or set corpus.header=true or corpus.comment",
            )
