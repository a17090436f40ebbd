"""A config that a newer transformers wrote keeps its meaning, or is refused."""

import json

import numpy as np
import pytest

import probing
from probing.encoders.description import describe
from probing.encoders.encoder_spec import EncoderSpec
from probing.encoders.transformer.configs import installed
from probing.errors import InputError
from tests.features.families import save_family

TEXTS = ["The cat sat down on the mat"]
OLDER_KEYS = (
    *("rope_theta", "rope_scaling", "rotary_pct", "rotary_emb_base", "partial_rotary_factor"),
    *("rope_local_base_freq", "global_rope_theta", "local_rope_theta"),
)
UPGRADE = "pip install -U 'transformers>=5'"
only_under_4 = pytest.mark.skipif(installed().major > 4, reason="version 5 reads its own configs")


def rewrite(folder, drop=(), **changes):
    config = json.loads((folder / "config.json").read_text())
    config = {key: value for key, value in config.items() if key not in drop}
    (folder / "config.json").write_text(json.dumps(config | changes))


def plain(theta, **more):
    return {"rope_type": "default", "rope_theta": theta} | more


@pytest.mark.parametrize(
    ("family", "older", "newer"),
    [
        ("llama", {"rope_theta": 3.0}, plain(3.0)),
        (
            "llama",
            {"rope_theta": 50.0, "rope_scaling": {"rope_type": "linear", "factor": 4.0}},
            {"rope_theta": 50.0, "rope_type": "linear", "factor": 4.0},
        ),
        (
            "gpt_neox",
            {"rotary_emb_base": 3, "rotary_pct": 0.5},
            plain(3, partial_rotary_factor=0.5),
        ),
        (
            "gemma3_text",
            {"rope_theta": 9.0, "rope_local_base_freq": 3.0},
            {"full_attention": plain(9.0), "sliding_attention": plain(3.0)},
        ),
        (
            "modernbert",
            {"global_rope_theta": 9.0, "local_rope_theta": 3.0},
            {"full_attention": plain(9.0), "sliding_attention": plain(3.0)},
        ),
    ],
)
def test_rope_parameters_keep_their_meaning(tiny_folder, tmp_path, family, older, newer):
    save_family(family, tiny_folder, tmp_path, **older)
    expected = probing.activations(TEXTS, tmp_path, 2)[2]
    rewrite(tmp_path, (*OLDER_KEYS, "rope_parameters"))
    assert np.abs(probing.activations(TEXTS, tmp_path, 2)[2] - expected).max() > 1e-5
    rewrite(tmp_path, rope_parameters=newer, transformers_version="5.0.0")
    np.testing.assert_array_equal(probing.activations(TEXTS, tmp_path, 2)[2], expected)
    assert describe(EncoderSpec(name=tmp_path), [2])[0].library, "a cached misreading would serve"


def test_infinity_keeps_its_meaning(tiny_folder, tmp_path):
    save_family("mamba2", tiny_folder, tmp_path)
    expected = probing.activations(TEXTS, tmp_path, 2)[2]
    limit = [0.0, {"__float__": "Infinity"}]
    rewrite(tmp_path, time_step_limit=limit, transformers_version="5.0.0")
    np.testing.assert_array_equal(probing.activations(TEXTS, tmp_path, 2)[2], expected)


@only_under_4
@pytest.mark.parametrize(
    ("family", "change", "named"),
    [
        ("llama", {"attention_sinks": 4}, "attention_sinks"),
        ("llama", {"rope_parameters": {"full_attention": plain(9), "odd": plain(3)}}, "rope_param"),
        ("gpt2", {"rope_parameters": plain(3.0)}, "rope_parameters"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused(tiny_folder, tmp_path, family, change, named):
    save_family(family, tiny_folder, tmp_path)
    rewrite(tmp_path, transformers_version="5.0.0", **change)
    with pytest.raises(InputError, match=f"would ignore {named}.*{UPGRADE}"):
        probing.activations(TEXTS, tmp_path)


def test_a_note_in_a_config_of_this_version_is_harmless(tiny_folder, tmp_path):
    save_family("llama", tiny_folder, tmp_path)
    expected = probing.activations(TEXTS, tmp_path, 1)[1]
    rewrite(tmp_path, trained_by="us")
    np.testing.assert_array_equal(probing.activations(TEXTS, tmp_path, 1)[1], expected)


def test_an_unknown_architecture_names_the_upgrade(tiny_folder, tmp_path):
    save_family("llama", tiny_folder, tmp_path)
    rewrite(tmp_path, model_type="next_year")
    with pytest.raises(InputError, match=UPGRADE):
        probing.activations(TEXTS, tmp_path)


def test_a_folder_without_its_tokenizer_is_refused(tiny_folder, tmp_path):
    save_family("bert", tiny_folder, tmp_path)
    for file in [*tmp_path.glob("*token*"), *tmp_path.glob("vocab*")]:
        file.unlink()
    with pytest.raises(InputError, match="config, tokenizer and weights"):
        probing.activations(TEXTS, tmp_path)
