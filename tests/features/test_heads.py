"""A behaviour is handed the model's logits, whatever classes its config lists."""

import json

import pytest

import probing
from tests.features.families import save_family


@pytest.mark.parametrize("listed", [["AutoModel"], ["AutoModel", "AutoModelForCausalLM"]])
def test_a_config_that_lists_the_bare_model_still_gives_logits(tiny_folder, tmp_path, listed):
    save_family("llama", tiny_folder, tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    classes = {"AutoModel": "own.LlamaModel", "AutoModelForCausalLM": "own.LlamaForCausalLM"}
    config["auto_map"] = {name: classes[name] for name in listed}
    (tmp_path / "config.json").write_text(json.dumps(config))
    widths = set()

    def behaviour(logits, _):
        widths.add(logits.shape[-1])
        return logits[-1, 0]

    texts = [f"{word} {at}" for at in range(20) for word in ("yes", "no")]
    probing.ablate(texts, [0, 1] * 20, model=tmp_path, layers=1, draws=3, behaviour=behaviour)
    assert widths == {config["vocab_size"]}
