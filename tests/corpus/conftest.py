import pytest

from probing.corpus import CorpusSpec, LangSpec, load_corpus

_DEFAULT = "Dogs/NOUN/2/nsubj bark/VERB/0/root ./PUNCT/2/punct"


def _conllu(*sentences):
    lines = []
    for sentence in sentences or [_DEFAULT]:
        words = sentence.split(" ") if isinstance(sentence, str) else sentence
        for number, word in enumerate(words, start=1):
            form, upos, head, deprel, feats, xpos = [*word.split("/"), *"_____"][:6]
            lines.append(f"{number}\t{form}\t_\t{upos}\t{xpos}\t{feats}\t{head}\t{deprel}\t_\t_")
        lines.append("")
    return "\n".join(lines) + "\n"


@pytest.fixture
def conllu():
    """CoNLL-U text from sentences of form/UPOS/head/deprel/feats/XPOS. Later fields may be cut."""
    return _conllu


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def write(tmp_path):
    """Write files into a folder, and give the folder."""

    def write(files, name="mine"):
        folder = tmp_path / name
        folder.mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            (folder / file).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    return write


@pytest.fixture
def load(write, cache):
    """Load a corpus from the texts of its splits. Dev and test default to train's."""

    def load(train, dev=None, test=None, *, name="mine", code=None, **options):
        suffix = "txt" if options.get("kind") == "columns" else "conllu"
        texts = {"train": train, "dev": dev or train, "test": test or train}
        folder = write({f"{split}.{suffix}": text for split, text in texts.items()}, name)
        return load_corpus(LangSpec(path=folder, code=code), CorpusSpec(**options), cache)

    return load
