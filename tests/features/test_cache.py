import errno
import gc
import multiprocessing
import os
import shutil
import signal
import tracemalloc
import warnings
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

from probing.core.spec import Representation, digest
from probing.encoders.cache import Draft, Entry, cache_bytes, is_cached
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.extraction import encode, load_features
from probing.encoders.transformer import opening
from probing.encoders.transformer import word_reading as transformer
from probing.errors import InputError
from tests.damage import cuts, flips

WORDS = [[f"w{i}x{j}" for j in range(1 + i % 9)] for i in range(200)] + [["a", "\u200b", "☃"]]
FORK = multiprocessing.get_context("fork")  # saves importing transformers again
N_WORDS = sum(map(len, WORDS))


def load(spec, cache, layers=(-1,), words=WORDS, **options):
    return load_features(spec, describe(spec, layers), words, digest(words), cache, **options)


def files(cache):
    return sorted(file.suffix for file in cache.iterdir() if file.suffix != ".lock")


@pytest.fixture(scope="module")
def expected(tiny_folder):
    return encode(EncoderSpec(name=tiny_folder), [0, 1, 2], WORDS)


def test_all_layers_come_from_one_pass(tiny, tmp_path, expected, batches_run):
    loaded = load(tiny, tmp_path, [2, 0, -1, 1])
    assert sorted(each for batch in batches_run for each in batch) == list(range(len(WORDS)))
    for layer, features in zip([2, 0, 2, 1], loaded, strict=True):
        np.testing.assert_array_equal(features.vectors, expected[layer])
        assert features.unknown_words == 2
    assert files(tmp_path) == [".json"] * 3 + [".npy"] * 3


def test_a_hit_loads_no_model_and_cannot_harm_the_file(tiny, tmp_path, expected, monkeypatch):
    (last,) = describe(tiny, [-1])
    assert not is_cached(last, digest(WORDS), tmp_path)
    with warnings.catch_warnings(action="error", category=UserWarning):
        torch.from_numpy(load(tiny, tmp_path)[0].vectors).zero_()
    monkeypatch.setattr(transformer, "TransformerReading", None)
    (features,) = load(tiny, tmp_path)
    assert isinstance(features.vectors, np.memmap)
    np.testing.assert_array_equal(features.vectors, expected[2])
    assert is_cached(last, digest(WORDS), tmp_path)
    assert next(tmp_path.glob("*.npy")).stat().st_size == cache_bytes(last, N_WORDS)


def test_other_words_or_weights_or_pooling_give_new_features(tiny_folder, tmp_path):
    folder, cache = shutil.copytree(tiny_folder, tmp_path / "model"), tmp_path / "cache"
    spec, words = EncoderSpec(name=folder), [["ab", "c"]]
    loaded = [
        load(spec, cache, words=words),
        load(spec, cache, words=[["ab"], ["c"]]),
        load(EncoderSpec(name=folder, pooling="last"), cache, words=words),
        load(EncoderSpec(name=folder, untrained=True, seed=1), cache, words=words),
    ]
    old = describe(spec, [0])
    model = transformers.AutoModel.from_pretrained(folder)
    model.embeddings.word_embeddings.weight.data *= 2
    model.save_pretrained(folder)
    loaded.append(load(spec, cache, words=words))
    assert len({features.vectors.tobytes() for (features,) in loaded}) == 5
    with pytest.raises(InputError, match="changed since its vectors were named"):
        load_features(spec, old, words, digest(words), cache)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.npy", lambda data: data[:-100]),
        ("*.npy", lambda data: b""),
        ("*.npy", lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]),
        ("*.json", lambda data: data[:20]),
        ("*.json", lambda data: data.replace(b'"unknown_words": 2', b'"unknown_words": 3')),
    ],
)
def test_a_damaged_file_is_rebuilt(tiny, tmp_path, expected, caplog, pattern, damage):
    load(tiny, tmp_path)
    (file,) = tmp_path.glob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    (features,) = load(tiny, tmp_path)
    np.testing.assert_array_equal(features.vectors, expected[2])
    assert features.unknown_words == 2
    assert caplog.text.count("is damaged") == 1


def test_nan_names_the_layer_and_sentence_and_caches_nothing(tiny_folder, tmp_path):
    folder, cache = shutil.copytree(tiny_folder, tmp_path / "model"), tmp_path / "cache"
    model = transformers.AutoModel.from_pretrained(folder)
    piece = transformers.AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids("a")
    model.embeddings.word_embeddings.weight.data[piece, 0] = torch.nan
    model.save_pretrained(folder)
    with pytest.raises(InputError, match=r"NaN .* layer 1 for line 200 \('a "):
        load(EncoderSpec(name=folder), cache, [1, 2], where=lambda i: f"line {i}")
    assert files(cache) == []


def die_at_batch(spec, cache, fatal):
    torch.set_num_threads(1)  # a thread pool does not survive a fork
    vectors = transformer.TransformerReading.vectors

    def dying(self, batch):
        if batch == self.batches[fatal]:
            os.kill(os.getpid(), signal.SIGKILL)
        return vectors(self, batch)

    transformer.TransformerReading.vectors = dying
    load(spec, cache)


def test_a_killed_extraction_resumes(tiny, tmp_path, expected, batches_run):
    process = FORK.Process(target=die_at_batch, args=(tiny, tmp_path, 3))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert not is_cached(describe(tiny, [-1])[0], digest(WORDS), tmp_path)
    np.testing.assert_array_equal(load(tiny, tmp_path)[0].vectors, expected[2])
    resumed = batches_run.copy()
    batches_run.clear()
    encode(tiny, [-1], WORDS)
    assert resumed == batches_run[3:] != []
    assert files(tmp_path) == [".json", ".npy"]


@pytest.mark.parametrize("spoilt", [None, ".partial", ".journal"])
def test_a_full_disk_is_explained_and_resumed(tiny, tmp_path, expected, monkeypatch, spoilt):
    append = Draft.append

    def filling(self, batch, vectors):
        if self.batches_done == 3:
            raise OSError(errno.ENOSPC, "No space left on device")
        append(self, batch, vectors)

    with monkeypatch.context() as patch:
        patch.setattr(Draft, "append", filling)
        with pytest.raises(InputError, match=r"No space left.*carries on"):
            load(tiny, tmp_path, [1])
    for file in tmp_path.glob(f"*{spoilt}"):
        os.truncate(file, file.stat().st_size // 2)
    for layer, features in enumerate(load(tiny, tmp_path, [0, 1, 2])):
        np.testing.assert_array_equal(features.vectors, expected[layer])


def test_features_larger_than_the_disk_are_refused_at_once(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    monkeypatch.setattr(transformer, "TransformerReading", None)
    with pytest.raises(InputError, match=r"MB free\. Set paths\.cache"):
        load(tiny, tmp_path)


def load_beside_another(spec, cache, barrier, results):
    torch.set_num_threads(1)
    loads, load_model = [], opening.load_model
    opening.load_model = lambda *args: loads.append(args) or load_model(*args)
    describe(spec, [-1])
    barrier.wait(timeout=60)
    results.put((load(spec, cache)[0].vectors.tobytes(), len(loads)))


def test_two_processes_extract_once(tiny, tmp_path, expected):
    barrier, results = FORK.Barrier(2), FORK.Queue()
    arguments = (tiny, tmp_path, barrier, results)
    both = [FORK.Process(target=load_beside_another, args=arguments) for _ in range(2)]
    for process in both:
        process.start()
    vectors, loads = zip(*(results.get(timeout=90) for _ in both), strict=True)
    for process in both:
        process.join()
    assert sorted(loads) == [0, 1]
    for each in vectors:
        np.testing.assert_allclose(np.frombuffer(each, "f4"), expected[2].ravel(), atol=1e-5)


def test_the_model_is_freed_and_the_vectors_are_never_all_in_memory(tiny, tmp_path, monkeypatch):
    networks, load_model = [], opening.load_model

    def watched(*args):
        network = load_model(*args)
        networks.append(weakref.ref(network))
        return network

    load(tiny, tmp_path)  # so that no import is counted
    monkeypatch.setattr(opening, "load_model", watched)
    gc.disable()
    tracemalloc.start()
    try:
        loaded = load(tiny, tmp_path, [0, 1, 2], words=[list("abcdefghij") * 4] * 1000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert [network() for network in networks] == [None]
    assert peak < loaded[0].vectors.nbytes


@pytest.mark.parametrize("suffix", [".npy", ".json"])
def test_no_cut_or_flip_of_an_entry_is_read_as_other_vectors(tmp_path, suffix):
    entry = Entry(tmp_path, "words", Representation("model", "1", width=3))
    vectors = np.arange(30, dtype=np.float32).reshape(10, 3)
    np.save(tmp_path / "finished.npy", vectors)
    entry.adopt(tmp_path / "finished.npy", unknown_words=2)
    whole = entry.file(suffix).read_bytes()
    for damaged in *cuts(whole), *flips(whole, 300):
        entry.file(suffix).write_bytes(damaged)
        if features := entry.read():  # a flip in the part of the .json that only people read
            assert suffix == ".json"
            assert (features.vectors.tolist(), features.unknown_words) == (vectors.tolist(), 2)
