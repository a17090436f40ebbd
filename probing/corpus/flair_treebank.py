"""Reading checked CoNLL-U sentences through Flair."""

from pathlib import Path
from tempfile import TemporaryDirectory

from probing.corpus.corpus import MISSING, WORD, Sentence
from probing.corpus.flair_import import import_flair
from probing.errors import InputError

_FLAIR_NAMES = {"upos": "upos", "xpos": "pos", "deprel": "dependency"}
_SENTENCES_PER_FILE = 500  # Flair holds several kilobytes for each word of a file


def read_with_flair(checked: list[Sentence]) -> list[Sentence]:
    """The sentences as Flair reads them, which must be as they were checked."""
    import_flair()
    from flair.datasets import UniversalDependenciesDataset

    sentences = []
    with TemporaryDirectory() as folder:
        copy = Path(folder) / "clean.conllu"
        for start in range(0, len(checked), _SENTENCES_PER_FILE):
            part = checked[start : start + _SENTENCES_PER_FILE]
            copy.write_text("".join(map(_clean_text, part)), encoding="utf-8")
            dataset = UniversalDependenciesDataset(copy, in_memory=True)
            for rows, tokens in zip(part, dataset.sentences, strict=True):
                sentence = rows | {WORD: [token.text for token in tokens]}
                for ours, theirs in _FLAIR_NAMES.items():
                    sentence[ours] = [token.get_label(theirs).value for token in tokens]
                if sentence != rows:
                    raise InputError(
                        f"Flair read the sentence {rows[WORD]} as {sentence}, which is not what "
                        "its file says; install a version of Flair that this package supports"
                    )
                sentences.append(sentence)
    return sentences


def _clean_text(sentence: Sentence) -> str:
    # Heads and features stay as checked: Flair fails on a head of _ and lower-cases features.
    rows = zip(*(sentence[name] for name in (WORD, *_FLAIR_NAMES)), strict=True)
    lines = (
        (str(number), form, MISSING, upos, xpos, MISSING, "0", deprel, MISSING, MISSING)
        for number, (form, upos, xpos, deprel) in enumerate(rows, start=1)
    )
    return "".join("\t".join(line) + "\n" for line in lines) + "\n"
