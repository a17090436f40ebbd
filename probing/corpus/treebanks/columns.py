"""Reading files with one word on each line, such as named-entity sets."""

import re

from probing.corpus.treebanks.corpus import DOCUMENT_START, OPENS, WORD, Sentence
from probing.corpus.treebanks.settings import CorpusSpec
from probing.corpus.treebanks.text_file import (
    Line,
    Row,
    TextFile,
    new_document,
    quote,
    stated_columns,
)
from probing.errors import InputError

_HEADINGS = {"word", "words", "token", "tokens", "text", "form"}


def read_columns(file: TextFile, spec: CorpusSpec) -> list[Sentence]:
    blocks = list(file.blocks())
    for number, names in stated_columns(blocks):
        _check_stated_order(file, number, names, spec)
    sentences: list[list[Row]] = []
    skipped: list[Row] = []
    openings: dict[int, str] = {}  # the ID of each document, by the line of its first word
    document = None  # whose mark was read, but no word yet
    if spec.header and blocks:
        number, line = blocks[0].pop(0)
        skipped.append((number, _split(line, spec)))
        _check_stated_order(file, number, skipped[0][1], spec)
    for block in blocks:
        sentences.append([])
        for number, line in block:
            fields = _split(line, spec)
            if line.split(maxsplit=1)[0] == DOCUMENT_START:
                sentences.append([])
                document = ""
            elif not (spec.comment and line.startswith(spec.comment)):
                if cause := _fault(line, fields, spec):
                    raise file.error(number, cause)
                sentences[-1].append((number, fields))
                if document is not None:
                    openings[number], document = document, None
            elif sentences[-1]:
                raise file.error(
                    number,
                    f"{quote(line)} starts like a comment, but is inside a sentence. If it is a "
                    "word, make corpus.comment longer, so that only comments match it",
                )
            else:
                skipped.append((number, fields))
                if (named := new_document(line)) is not None:
                    document = named
    sentences = [rows for rows in sentences if rows]
    if not sentences:
        raise InputError(f"{file.path} has no sentences: it is empty, or holds only comments")
    for rows in sentences:
        file.check_length(rows[0][0], len(rows))
    word = spec.columns.index(WORD)
    file.check_quoting([(number, fields[word]) for rows in sentences for number, fields in rows])
    if len(spec.columns) > 1:
        _refuse_lookalikes(file, sentences, skipped, spec)
        _refuse_strays(file, blocks, {number for rows in sentences for number, _ in rows})
    return [
        {name: [fields[index] for _, fields in rows] for index, name in enumerate(spec.columns)}
        | ({OPENS: [openings[rows[0][0]]]} if rows[0][0] in openings else {})
        for rows in sentences
    ]


def _split(line: str, spec: CorpusSpec) -> list[str]:
    if spec.delimiter == "tab":
        return [field.strip(" ") for field in line.split("\t")]
    # Not str.split(), which also breaks at the no-break space in a word such as 10 000.
    return re.split(r"[ \t]+", line.lstrip(" \t"))


def _fault(line: str, fields: list[str], spec: CorpusSpec) -> str | None:
    if len(fields) != len(spec.columns):
        if line.startswith("#") and spec.comment is None:
            way_out = "If this is a comment, set corpus.comment to how comments start"
        elif spec.delimiter != "tab" and line.count("\t") == len(spec.columns) - 1:
            way_out = "If words hold spaces, set corpus.delimiter=tab"
        else:
            separator = "tabs" if spec.delimiter == "tab" else "spaces or tabs"
            way_out = f"Name every column there, and separate them by {separator}"
        return (
            f"found {len(fields)} column(s) in {quote(line)}, but corpus.columns is "
            f"[{','.join(spec.columns)}]. {way_out}"
        )
    for name, value in zip(spec.columns, fields, strict=True):
        if not value:
            return f"the column {name} is empty; write _ where there is no value"
        if name != WORD and value != value.strip():
            return f"{name} {quote(value)} starts or ends with a space; remove it"
    return None


def _check_stated_order(file: TextFile, number: int, names: list[str], spec: CorpusSpec) -> None:
    """Refuse a file that names a column in another place than corpus.columns does."""
    ours, stated = [name.lower() for name in spec.columns], [name.lower() for name in names]
    if WORD not in stated:
        stated = [WORD if name in _HEADINGS and name not in ours else name for name in stated]
    if any(name in stated and stated[at : at + 1] != [name] for at, name in enumerate(ours)):
        raise file.error(
            number,
            f"the file gives its columns as {quote(' '.join(names))}, but corpus.columns is "
            f"[{','.join(spec.columns)}]. List them in the file's order",
        )


def _refuse_strays(file: TextFile, blocks: list[list[Line]], words: set[int]) -> None:
    """Refuse a line without a tab in a file that separates by tabs: it is a title or a note."""
    lines = [(number, line) for block in blocks for number, line in block if number in words]
    strays = [(number, line) for number, line in lines if "\t" not in line]
    if not 0 < len(strays) <= len(lines) / 2:
        return
    known = {cell for _, line in lines if "\t" in line for cell in line.split()[1:]}
    for number, line in strays:
        if number < min(words - {each for each, _ in strays}) or not {*line.split()[1:]} <= known:
            raise file.error(
                number,
                f"{quote(line)} has no tab, unlike the other lines, so it seems to be a title or a "
                "note. Remove it, or put tabs between its columns",
            )


def _refuse_lookalikes(
    file: TextFile, sentences: list[list[Row]], skipped: list[Row], spec: CorpusSpec
) -> None:
    """Refuse a header or comment read as a word, and the reverse. Labels tell them apart."""
    word = spec.columns.index(WORD)

    def labels(fields: list[str]) -> set[tuple[int, str]]:
        return {cell for cell in enumerate(fields) if cell[0] != word}

    doubtful: dict[int, list[str]] = {}
    number, fields = sentences[0][0]
    if not spec.header and fields[word].lower() in _HEADINGS:
        doubtful[number] = fields
    if spec.comment is None:
        doubtful |= dict(rows[0] for rows in sentences if rows[0][1][0].startswith("#"))
    known = {(index, "#") for index in range(len(spec.columns))}  # the Penn tag of the word #
    for rows in sentences:
        known.update(*(labels(fields) for number, fields in rows if number not in doubtful))
    for number, fields in doubtful.items():
        if not labels(fields) & known:
            raise file.error(
                number,
                f"{quote(' '.join(fields))} looks like a header or a comment, as no other word has "
                "its labels. Say how this file marks those, with corpus.header or corpus.comment",
            )
    for number, fields in skipped:
        if len(fields) == len(spec.columns) and labels(fields) <= known:
            raise file.error(
                number,
                f"{quote(' '.join(fields))} looks like a word, but would be skipped; "
                "check corpus.header and corpus.comment",
            )
