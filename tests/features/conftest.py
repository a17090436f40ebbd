import pytest

from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.transformer import word_reading as transformer
from tests.tiny_model import make_tiny_model


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def tiny(tiny_folder):
    return EncoderSpec(name=str(tiny_folder))


@pytest.fixture
def batches_run(monkeypatch):
    """The batches that any transformer is given during the test."""
    seen, vectors = [], transformer.TransformerReading.vectors

    def recording(self, batch):
        seen.append(batch)
        return vectors(self, batch)

    monkeypatch.setattr(transformer.TransformerReading, "vectors", recording)
    return seen
