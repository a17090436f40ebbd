"""Interchange, against a hand-built network, plain hooks and a real model."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from tokenizers.processors import TemplateProcessing

import probing
from probing.errors import InputError
from probing.interventions.interchange import Interchanger
from tests.features.families import DEPTH, save_family
from tests.features.test_loaded import state_of
from tests.interventions import by_hand

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import model_worlds

WORDS, UPPER, EARLY = by_hand.confounded(0)
TEXTS = [" ".join(words) for words in WORDS]
OTHER_CASE = [text.swapcase() for text in TEXTS]
OTHER_HALF = [
    " ".join(chr(ord(c) + (13 if by_hand.is_early(c) else -13)) for c in own) for own in WORDS
]
ALL = ["probe", "means", "trained"]


@pytest.fixture(scope="module")
def built(tiny_folder):
    return by_hand.build(tiny_folder) | {"layers": 0, "position": -1}


def answers(labels):
    return [("A", "a") if label else ("a", "A") for label in labels]


def test_the_label_that_is_read_moves_the_whole_answer(built, tmp_path):
    before = state_of(built["model"])
    found = probing.interchange(TEXTS, OTHER_CASE, answers=answers(UPPER), direction=ALL, **built)
    rows = found.layers.set_index("direction")
    assert found.used == [0] and rows.used["probe"] and rows.used["trained"]
    # The odds of the two cases are 8 times an axis on which they lie 1 apart.
    assert rows.gap.tolist() == pytest.approx([8] * 3, abs=0.01)
    assert rows.ceiling.tolist() == pytest.approx([1] * 3, abs=1e-3)
    assert rows.share.tolist() == pytest.approx([1] * 3, abs=0.06) and (rows.flipped == 1).all()
    assert rows.random_moved.tolist() == pytest.approx(rows.moved.tolist(), rel=0.3)
    assert all(np.abs(axes[0]).argmax() == 0 for axes in found.directions)
    assert "at the last token in layer 0" in repr(found) and "nothing else" in repr(found)
    assert state_of(built["model"]) == before

    page = found.report(tmp_path).read_text()
    assert "distributed alignment search" in page and (tmp_path / "interchange.csv").exists()
    opened = probing.load_results(tmp_path)
    assert opened.layers.equals(found.layers) and repr(opened) == repr(found)


@pytest.mark.parametrize("named", [True, False])
def test_the_unread_label_is_cleared_in_minimal_pairs(built, named):
    given = {"answers": answers(EARLY), "direction": ALL} if named else {"labels": EARLY}
    found = probing.interchange(TEXTS, OTHER_HALF, **given, **built)
    assert found.layers.decodable.all() and (found.used, found.verdict) == ([], "not shown")
    assert found.layers.share.isna().all() and "do not clearly differ" in repr(found)


def test_the_unread_label_is_cleared_in_pairs_that_mostly_differ_in_the_read_one_too(built):
    random = np.random.default_rng(0)
    others = [TEXTS[random.choice(np.flatnonzero(label != EARLY))] for label in EARLY]
    found = probing.interchange(TEXTS, others, answers=answers(EARLY), direction=ALL, **built)
    assert found.used == [] and (found.layers.gap_low > 0).all()
    # Training finds the case, which moves the answer all the way.
    assert found.layers.set_index("direction").share["trained"] > 0.9
    assert "may be that of something else" in repr(found)


def test_ones_own_probe_behaviour_or_no_answers_at_all_serve(built):
    loaded = {key: built[key] for key in ("model", "tokenizer")}
    upper, lower = built["tokenizer"].convert_tokens_to_ids(["A", "a"])

    def towards_source(logits, row):
        return (logits[-2, lower] - logits[-2, upper]) * (1 if UPPER[row] else -1)

    options = {"pooling": "mean", "probe": "means", "standardize": False}
    probe = probing.scan(TEXTS, UPPER, **loaded, layers=0, **options).best.probe
    for options in ({"direction": probe, "layers": "all"}, {"behaviour": towards_source}, {}):
        found = probing.interchange(TEXTS, OTHER_CASE, labels=UPPER, **built | options)
        assert found.layers.layer.tolist() == found.used == [0]
        assert 0.6 < found.layers.share[0] < 1.1
        if "direction" in options:
            cosine = found.directions[0][0] @ probe.direction / np.linalg.norm(probe.direction)
            assert abs(cosine) == pytest.approx(1, abs=1e-5)


def test_what_cannot_be_judged_says_why(built):
    mixed = probing.interchange(TEXTS + OTHER_CASE, OTHER_CASE + TEXTS, **built)
    assert mixed.layers.verdict.tolist() == ["no verdict"] and "give labels" in repr(mixed)
    backwards = probing.interchange(TEXTS, OTHER_CASE, answers=answers(~UPPER), **built)
    assert backwards.used == [] and "wrong way round" in repr(backwards)


def test_three_classes_are_swapped_in_a_plane(built):
    kinds = np.where(UPPER, "upper", np.where(EARLY, "early", "late"))
    order = [np.flatnonzero(kinds != kind)[at % 20] for at, kind in enumerate(kinds)]
    pairs = TEXTS, [TEXTS[at] for at in order]
    found = probing.interchange(*pairs, labels=kinds, source_labels=kinds[order], **built)
    assert found.directions[0].shape == (2, by_hand.WIDTH) and found.used == [0]
    with pytest.raises(InputError, match="give source_labels too"):
        probing.interchange(*pairs, labels=kinds, **built)


def by_hooks(model, path, base, source, places, axes, answer_at):
    """Return the logits of one pair's answer: for the base, the source and the swapped base."""
    seen = []

    def run(ids, change):
        def hook(_, __, output):
            change((output[0] if isinstance(output, tuple) else output)[0])

        with model.get_submodule(path).register_forward_hook(hook), torch.no_grad():
            return model(torch.tensor([ids])).logits[0, answer_at].numpy()

    def swap(states):
        along = torch.tensor(axes).float()
        states[places[0]] += along.T @ along @ (seen[0] - states[places[0]])

    theirs = run(source, lambda states: seen.append(states[places[1]].clone()))
    return run(base, lambda _: None), theirs, run(base, swap)


@pytest.mark.parametrize(
    ("family", "layer", "site", "path", "position", "places"),
    [
        ("llama", 1, "residual", "model.layers.0", "difference", (-5, -5)),
        ("llama", 2, "mlp", "model.layers.1.mlp", -1, (-2, -2)),
        ("gpt2", DEPTH, "residual", "transformer.ln_f", -1, (-2, -2)),
        ("gpt2", 0, "residual", "transformer.drop", 0, (1, 1)),
        ("bert", 1, "residual", "bert.encoder.layer.0", 1, (2, 2)),
        ("mamba", 1, "residual", "backbone.layers.0", -2, (-3, -3)),
    ],
)
def test_a_cell_is_that_of_plain_hooks(
    tiny_folder, tmp_path, family, layer, site, path, position, places
):
    model = save_family(family, tiny_folder, tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    ending = " x y [MASK]" if family == "bert" else " x y z"
    base = [" ".join(own[: 2 + at % 3]).lower() + ending for at, own in enumerate(WORDS[:60])]
    source = [
        f"Q {' '.join(own[: 2 + at % 2]).upper()}{ending}" for at, own in enumerate(WORDS[:60])
    ]
    found = probing.interchange(
        base, source, model=tmp_path, answers=("a", "B"), layers=layer, site=site, groups=range(60),
        position=position, direction="means", splits=np.repeat(["train", "dev", "test"], 20),
    )  # fmt: skip
    ours, theirs = tokenizer.convert_tokens_to_ids(["a", "B"])
    pairs = zip(*(tokenizer(texts[40:]).input_ids for texts in (base, source)), strict=True)
    logits = np.array(
        [by_hooks(model, path, *ids, places, found.directions[0], -2) for ids in pairs]
    )
    alone, of_source, swapped = (logits[..., theirs] - logits[..., ours]).mean(0)
    row = found.layers.iloc[0]
    assert (row.gap, row["shift"]) == pytest.approx((of_source - alone, swapped - alone), abs=1e-5)
    assert abs(row["shift"]) > 2e-5


def test_a_decoders_first_position_is_never_swapped(tiny_folder):
    built = by_hand.build(tiny_folder)
    built["tokenizer"].backend_tokenizer.post_processor = TemplateProcessing(single="$A")
    built["tokenizer"].bos_token, firsts = "[CLS]", set()
    built["model"].model.embed_tokens.register_forward_pre_hook(
        lambda _, given: firsts.update(given[0][:, 0].tolist() if len(given[0]) > 2 else ())
    )
    found = probing.interchange(TEXTS, OTHER_CASE, labels=UPPER, **built, layers=0, position=0)
    assert found.layers.probe_accuracy[0] == 1
    assert firsts == {built["tokenizer"].bos_token_id}


def test_results_are_kept_by_cell_and_by_question(tiny_folder, tmp_path, monkeypatch):
    for part in by_hand.build(tiny_folder).values():
        part.save_pretrained(tmp_path / "model")
    options = {"model": tmp_path / "model", "cache": tmp_path / "kept", "position": -1}
    run, cells = Interchanger.run, []
    monkeypatch.setattr(Interchanger, "run", lambda *given: cells.extend(given[1]) or run(*given))
    first = probing.interchange(TEXTS, OTHER_CASE, answers=answers(UPPER), layers=0, **options)
    both = probing.interchange(TEXTS, OTHER_CASE, answers=answers(UPPER), **options)
    assert len(cells) == 2 and both.layers.share[0] == first.layers.share[0]
    assert probing.load_results(tmp_path / "kept").layers.equals(both.layers)
    others = [(ours.replace("a", "b"), theirs.replace("a", "b")) for ours, theirs in answers(UPPER)]
    probing.interchange(TEXTS, OTHER_CASE, answers=others, layers=0, **options)
    assert len(cells) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": OTHER_CASE[1:]}, "source has 299"),
        ({"source": TEXTS, "position": "difference"}, "row 0 as the same tokens"),
        ({"position": 6}, "outside the 6 tokens"),
        ({"position": "subject"}, "position"),
        ({"answers": "is"}, "must be two answers"),
        ({"answers": [("a", "A")] * 3}, "3 pairs of answers for 300"),
        ({"answers": ("ab", "ac")}, "start with the same token"),
        ({"answers": ("a", "я")}, "no token for the answer"),
        ({"answers": (1, 10**6)}, "none of the model's"),
        ({"direction": "trained"}, "give answers="),
        ({"labels": UPPER, "source_labels": UPPER}, "row 0 have the same label"),
        ({"answers": ("a", "A"), "behaviour": max}, "either answers"),
        ({"pooling": "mean"}, "pools nothing"),
        ({"base": pd.Series(TEXTS), "answers": pd.DataFrame(answers(UPPER))[::-1]}, "index"),
        ({"draws": 5}, "draws"),
    ],
)
def test_mistakes_are_explained(built, options, message):
    with pytest.raises(ValueError, match=message):
        probing.interchange(**{"base": TEXTS, "source": OTHER_CASE} | built | options)


def test_a_masked_model_needs_its_mask(tiny_folder, tmp_path):
    save_family("bert", tiny_folder, tmp_path)
    with pytest.raises(InputError, match=r"answers at its \[MASK\]"):
        probing.interchange(TEXTS, OTHER_CASE, model=tmp_path, labels=UPPER)


@pytest.mark.slow
def test_pythia_carries_number_at_the_subject_and_later_at_the_last_token():
    pairs, loaded = (
        model_worlds.agreement_pairs()[::3],
        model_worlds.loaded("EleutherAI/pythia-70m"),
    )
    splits = np.resize(["train", "train", "dev", "train", "test"], len(pairs))
    found = probing.interchange(
        pairs.base, pairs.source, answers=pairs[["base_verb", "source_verb"]], **loaded,
        layers=[1, 6], splits=splits,
    )  # fmt: skip
    cells = found.layers
    assert [*zip(cells.position[cells.used], cells.layer[cells.used], strict=True)] == [
        ("difference", 1),
        (-1, 6),
    ]
    tokenizer, shifts = loaded["tokenizer"], []
    for pair in pairs[splits == "test"].itertuples():
        base, source = tokenizer([pair.base, pair.source]).input_ids
        ours, theirs = (
            tokenizer.encode(f" {verb}")[0] for verb in (pair.base_verb, pair.source_verb)
        )
        alone, _, swapped = by_hooks(
            loaded["model"], "gpt_neox.layers.0", base, source, (-4, -4), found.directions[0], -1
        )
        shifts.append(float((swapped - alone)[theirs] - (swapped - alone)[ours]))
    assert cells["shift"][0] == pytest.approx(np.mean(shifts), abs=1e-4)
