"""Looking words up in FastText vectors, through Flair."""

import warnings
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from probing.core.spec import Representation
from probing.corpus.treebanks.flair_import import import_flair
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.fasttext.model_file import describe_fasttext, fetch_fasttext
from probing.encoders.fasttext.vec_file import vec_vectors, vec_words
from probing.encoders.reading import Vectors, Words
from probing.errors import InputError

_BATCH_SENTENCES = 256

_Lookup = tuple[dict[str, Vectors], set[str]]  # the forms that have a vector; the unknown forms


class FastTextReading:
    def __init__(
        self, spec: EncoderSpec, representations: Sequence[Representation], words: Words
    ) -> None:
        if describe_fasttext(spec) != representations[0]:
            raise InputError(f"{representations[0].encoder} changed during this run. Run it again")
        path = fetch_fasttext(spec)
        import_flair()
        look_up = _look_up_in_model if path.suffix.lower() == ".bin" else _look_up_in_text
        self._vector_of, unknown = look_up(path, set(chain.from_iterable(words)))
        self._zeros = np.zeros(representations[0].width, np.float32)
        self._words, self._copies = words, len(representations)
        self.unknown_words = sum(word in unknown for word in chain.from_iterable(words))
        sentences = [number for number, sentence in enumerate(words) if len(sentence)]
        self.batches = [
            sentences[first : first + _BATCH_SENTENCES]
            for first in range(0, len(sentences), _BATCH_SENTENCES)
        ]

    def vectors(self, batch: Sequence[int]) -> list[Vectors]:
        words = (word for sentence in batch for word in self._words[sentence])
        return [np.stack([self._vector_of.get(word, self._zeros) for word in words])] * self._copies


def _look_up_in_model(path: Path, forms: set[str]) -> _Lookup:
    from flair.embeddings import FastTextEmbeddings

    try:
        # Flair 0.16 drops this class, hence our bound on its version.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            embeddings = FastTextEmbeddings(str(path))
    except Exception as error:  # gensim reports a bad file with many classes, asserts among them
        raise InputError(
            f"{path} cannot be loaded as a FastText model ({error!r:.200}). If it was cut short, "
            "delete it and fetch it again; if memory ran out, use the model's .vec file"
        ) from error
    model = embeddings.precomputed_word_embeddings
    unknown = {form for form in forms if form not in model.key_to_index}
    readable = forms if model.bucket else forms - unknown  # buckets hold the subwords
    return {form: embeddings.get_cached_vec(form).cpu().numpy() for form in readable}, unknown


def _look_up_in_text(path: Path, forms: set[str]) -> _Lookup:
    from flair.embeddings import WordEmbeddings

    # Given a .vec path, Flair would unpickle it. So it gets the words alone, and picks the entry.
    line_of = vec_words(path)
    lines = list(line_of.values())
    vocabulary = {word: index for index, word in enumerate(line_of)}
    embeddings = WordEmbeddings(None, vocab=vocabulary, embedding_length=1, name=path.name)
    indices = {form: embeddings.get_cached_token_index(form) for form in forms}
    known = {form: lines[index] for form, index in indices.items() if index < len(lines)}
    vectors = vec_vectors(path, set(known.values()))
    return {form: vectors[line] for form, line in known.items()}, forms - known.keys()
