"""A sentence-transformers folder says how its texts are pooled."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers

import probing
from probing.errors import InputError

TEXTS = ["Dogs bark.", "The café did not close"]


def declaring(tiny_folder, folder, config):
    shutil.copytree(tiny_folder, folder)
    modules = [
        {"idx": 0, "path": "", "type": "sentence_transformers.models.Transformer"},
        {"idx": 1, "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda x: x[0]),
        ({"pooling_mode_max_tokens": True}, lambda x: x.amax(0)),
        ({"pooling_mode": "cls"}, lambda x: x[0]),
        ({"pooling_mode": ["lasttoken"]}, lambda x: x[-1]),
    ],
)
def test_it_is_the_default_for_texts_alone(tiny_folder, tmp_path, config, pool):
    folder = declaring(tiny_folder, tmp_path / "model", config)
    model = transformers.AutoModel.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        states = [model(**tokenizer(text, return_tensors="pt"))[0][0] for text in TEXTS]
    for found, expected in [
        (probing.activations(TEXTS, folder, 2), map(pool, states)),
        (probing.activations(TEXTS, model, 2, tokenizer=tokenizer), map(pool, states)),
        (probing.activations(TEXTS, folder, 2, pooling="mean"), (x.mean(0) for x in states)),
        (probing.activations(TEXTS[:1], folder, 2, spans=[(0, 4)]), [states[0][1:5].mean(0)]),
    ]:
        np.testing.assert_allclose(found[2], torch.stack([*expected]), atol=1e-5)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"pooling_mode": "weightedmean"}, "declares the pooling weightedmean.*Set pooling"),
        ({"pooling_mode": ["cls", "mean"]}, "declares the pooling cls and mean"),
        ([], "cannot be read"),
    ],
)
def test_one_that_cannot_be_obeyed_is_not_replaced_by_another(
    tiny_folder, tmp_path, config, message
):
    folder = declaring(tiny_folder, tmp_path / "model", config)
    with pytest.raises(InputError, match=message):
        probing.activations(TEXTS, folder)
    assert probing.activations(TEXTS, folder, 2, pooling="mean")[2].shape == (2, 32)
