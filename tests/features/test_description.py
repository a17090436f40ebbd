import json
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
from omegaconf import OmegaConf
from pydantic import ValidationError

from probing import files
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.errors import InputError

CONF = Path(__file__).parents[2] / "conf" / "encoder"


def test_the_import_is_light():
    code = (
        "import sys, probing.encoders.extraction; "
        "print({'torch', 'transformers', 'flair'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("mbert", EncoderSpec()), ("fasttext", EncoderSpec(kind="fasttext", code="no"))],
)
def test_the_config_files_hold_the_defaults(name, expected):
    config = OmegaConf.create("lang: {code: no}")
    config.encoder = OmegaConf.load(CONF / f"{name}.yaml")
    values = OmegaConf.to_container(config.encoder, resolve=True)
    assert values.pop("layer") == -1
    assert {EncoderSpec(**values)} == {expected}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"poolng": "mean"}, "poolng"),
        ({"pooling": "sum"}, "'mean', 'first', 'last', 'max', 'ends', 'reply'"),
        ({"path": "model"}, "as encoder.name"),
        ({"kind": "fasttext", "untrained": True}, "no meaning for FastText"),
    ],
)
def test_values_that_would_be_ignored_are_refused(values, message):
    with pytest.raises(ValidationError, match=message):
        EncoderSpec(**values)


def test_layers_resolve_to_their_numbers(tiny):
    described = describe(tiny, [-1, 0, 2])
    assert [each.layer for each in described] == [2, 0, 2]
    assert {(each.encoder, each.width, each.pooling) for each in described} == {
        ("tiny", 32, "mean")
    }
    for layer in (3, -2):
        with pytest.raises(InputError, match=f"encoder.layer={layer} .* 0 to 2"):
            describe(tiny, [layer])


def test_the_seed_counts_only_for_untrained_weights(tiny, tiny_folder):
    assert describe(EncoderSpec(name=tiny_folder, seed=5), [1]) == describe(tiny, [1])
    (untrained,) = describe(EncoderSpec(name=tiny_folder, seed=5, untrained=True), [1])
    assert untrained.untrained_seed == 5


def test_a_folder_is_known_by_its_contents(tiny, tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "mes modèles" / "tiny")
    (folder / "README.md").write_text("notes")
    assert describe(EncoderSpec(name=folder), [1]) == describe(tiny, [1])
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"1234")
    assert describe(EncoderSpec(name=folder), [1])[0].revision != describe(tiny, [1])[0].revision


def test_a_settled_file_is_read_once(tmp_path, monkeypatch):
    file = tmp_path / "file"
    file.write_bytes(b"abc")
    monkeypatch.setattr(files, "_TICK_NS", -1)
    assert files.checksum(file) == "ba7816bf8f01cfea414140de5dae2223"
    monkeypatch.setattr(files, "hashlib", None)
    assert files.checksum(file) == "ba7816bf8f01cfea414140de5dae2223"


def test_remote_code_stays_off_unless_asked_for(tmp_path):
    config = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "mine.py").write_text("raise SystemExit('ran')")
    with pytest.raises(InputError, match=r"encoder\.trust_remote_code=true"):
        describe(EncoderSpec(name=tmp_path), [-1])


def test_a_model_that_is_not_there_is_explained(tmp_path, monkeypatch):
    def not_found(*args, **kwargs):
        raise OSError("404 Client Error")

    monkeypatch.setattr(huggingface_hub, "model_info", not_found)
    for name, message in [
        ("nobody/nothing", "nobody/nothing is neither a folder nor .*404"),
        (tmp_path / "absent", "is not a folder"),
        (tmp_path, "without a config.json"),
    ]:
        with pytest.raises(InputError, match=message):
            describe(EncoderSpec(name=name), [-1])
