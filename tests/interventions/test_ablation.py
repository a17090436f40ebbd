"""Erasing inside a running model, against a hand-built network and a plain loop."""

import copy

import numpy as np
import pytest
import torch
import transformers
from tokenizers.processors import TemplateProcessing
from torch.nn.functional import cross_entropy

import probing
from probing.core.spec import Representation
from probing.encoders.transformer.opening import loaded_place
from probing.encoders.transformer.sites import editable, edited
from probing.errors import InputError
from probing.findings import analyse
from probing.interventions.ablation import Ablator
from probing.report.folder import write_report
from probing.store import Store
from probing.training.erasure import EraserFit
from tests.features.families import DEPTH, save_family
from tests.interventions import by_hand

SENTENCES = by_hand.sentences()
TEXTS = [" ".join(words) for words in SENTENCES]
CASE = [[word.isupper() for word in words] for words in SENTENCES]
HALF = [[by_hand.is_early(word) for word in words] for words in SENTENCES]


@pytest.fixture(scope="module")
def built(tiny_folder):
    return by_hand.build(tiny_folder)


def first(labels):
    return [each[0] for each in labels]


def test_scan_finds_both_labels_and_ablate_only_the_one_that_is_read(built, tmp_path):
    for labels in (CASE, HALF):
        found = probing.scan(TEXTS, first(labels), **built, pooling="mean", C=1)
        assert found.decodable and found.best.test["acc"].value == 1
    read, unread = (probing.ablate(SENTENCES, labels, **built) for labels in (CASE, HALF))
    assert (read.used, unread.used) == ([0, 1], [])
    assert (read.verdict, unread.verdict) == ("used", "not shown")
    assert read.layers.decodable.all() and unread.layers.decodable.all()
    # The case of the next letter is one bit, in five of a sentence's six predictions.
    assert read.layers.rise.tolist() == pytest.approx([5 / 6 * np.log(2)] * 2, abs=0.05)
    assert unread.layers.rise.abs().max() < 0.01
    assert "uses the labels, or something that goes with them, at layers 0-1" in repr(read)
    assert "allowing for 2 layers" in repr(read) and "for each word form" in repr(read)
    assert "is not shown to use the labels" in repr(unread)
    assert read.layers.random_moved.tolist() == pytest.approx(read.layers.moved.tolist(), rel=0.15)
    assert "nonlinear" in repr(read)
    assert (read.layers.information_after < 0.1 * read.layers.information_before).all()
    assert [axes.get_title(loc="left") or axes.get_title() for axes in read.plot().axes] == [
        "Used",
        "Decodable",
    ]
    first_screen, rest = read.report(tmp_path).read_text().split("</section>", 1)
    assert "rise in next-token loss" in first_screen and "best layer" not in first_screen
    assert "erased the labels from the running model with LEACE" in rest
    assert (tmp_path / "ablation.csv").exists() and not (tmp_path / "missing.csv").exists()
    assert probing.load_results(tmp_path).layers.equals(read.layers)


@pytest.mark.parametrize("seed", range(3))
def test_beyond_clears_a_label_that_only_goes_with_the_one_that_is_read(built, seed):
    words, upper, early = by_hand.confounded(seed)
    read, unread = ([[label] * 6 for label in labels] for labels in (upper, early))
    options = built | {"layers": 0, "C": 1, "seed": seed}
    plain = probing.ablate(words, unread, **options).layers
    cleared = probing.ablate(words, unread, beyond={"case": read}, **options)
    found = probing.ablate(words, read, beyond={"half": unread}, **options)
    assert plain.rise[0] > 0.05 and abs(cleared.layers.rise[0]) < 1e-3
    assert (cleared.layers.verdict[0], found.layers.verdict[0]) == ("not shown", "used")
    assert "uses the labels beyond half" in repr(found)
    assert not any("erasure leaves" in line for line in found.warnings)


@pytest.mark.slow
def test_random_labels_of_letters_are_seldom_used(built):
    """Each goes a little with the case, so erasing it does harm. So do its controls."""
    found = []
    for seed in range(20):
        coins = np.random.default_rng(seed).integers(2, size=128)
        labels = [[coins[ord(letter)] for letter in words] for words in SENTENCES]
        found.append(probing.ablate(SENTENCES, labels, **built, layers=0, C=1, seed=seed).layers)
    assert all(each.decodable[0] for each in found) and sum(each.used[0] for each in found) <= 3
    assert 0.3 < np.mean([each.p_value[0] for each in found]) < 0.7


def test_too_few_controls_give_no_verdict(built):
    found = probing.ablate(SENTENCES, CASE, **built, layers=0, C=1, draws=5)
    assert found.layers.verdict.tolist() == ["no verdict"] and found.layers.p_value.isna().all()
    assert "takes 19 control erasures" in repr(found) and found.layers.rise[0] > 0.5


def test_text_labels_and_a_behaviour_of_ones_own(built):
    upper, lower = built["tokenizer"].convert_tokens_to_ids(["A", "a"])
    texts = [None, *TEXTS]

    def wrong_case(logits, row):
        assert len(logits) == 8
        return (logits[-2, lower] - logits[-2, upper]) * (1 if texts[row].isupper() else -1)

    options = built | {"layers": 0, "behaviour": wrong_case, "pooling": "mean"}
    read, unread = (probing.ablate(texts, [None, *first(y)], **options) for y in (CASE, HALF))
    assert (read.used, unread.used) == ([0], [])
    assert read.layers.intact[0] == pytest.approx(-4, abs=0.01)
    assert read.layers.rise[0] == pytest.approx(4, abs=0.2)
    options["behaviour"] = lambda *given: -wrong_case(*given)
    upside_down = probing.ablate(texts, [None, *first(CASE)], **options)
    assert any("must be a loss" in line for line in upside_down.warnings)


def test_a_label_that_is_not_decodable_gets_no_verdict(built):
    coins = np.random.default_rng(0).integers(2, size=len(TEXTS))
    found = probing.ablate(TEXTS, coins, **built, layers=0, pooling="mean", groups=False)
    assert found.layers.verdict.tolist() == [found.verdict] == ["no verdict"] and not found.used
    assert repr(found).startswith("No verdict on whether")


def test_what_the_erasure_cannot_reach_is_named(built):
    bare = copy.deepcopy(built["tokenizer"])
    bare.backend_tokenizer.post_processor = TemplateProcessing(single="$A")
    bare.bos_token, options = "[CLS]", {"model": built["model"], "tokenizer": bare, "layers": 0}
    pairs, labels = ([each[:2] for each in rows] for rows in (SENTENCES, CASE))
    assert probing.ablate(pairs, labels, **options).used == [0]
    assert "50% of what is labelled" in repr(probing.ablate(pairs, labels, **options, bos=False))

    texts = [text + (" !" if text.isupper() else " ?") for text in TEXTS]
    found = probing.ablate(texts, first(CASE), **options, pooling="last")
    assert "sought in the last token and erased in all" in repr(found)
    assert found.layers.information_after[0] < 0.01  # though rounding tells the two marks apart


def test_a_decoders_classifier_is_not_read_at_the_padding(tiny_folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1)
    model = transformers.GPT2ForSequenceClassification(config).eval().requires_grad_(False)
    texts = [" ".join(words) for words in WORDS]
    options = {"tokenizer": tokenizer, "splits": SPLITS, "layers": 0, "draws": 3}
    found = probing.ablate(
        texts, np.arange(60) % 2, model=model, behaviour=lambda logits, _: logits[0], **options
    )
    alone = [model(torch.tensor([tokenizer(text).input_ids])).logits[0, 0] for text in texts[40:]]
    assert found.layers.intact[0] == pytest.approx(np.mean(alone), abs=1e-6)


WORDS = [
    [f"{'aB'[(at + n) % 2]}{'xyz'[: n * at % 3]}" for n in range(2 + at % 4)] for at in range(60)
]
TAGS = [[None if len(word) == 3 else word[0] for word in words] for words in WORDS]
SPLITS = np.repeat(["train", "dev", "test"], 20)


@pytest.mark.parametrize(
    ("family", "layer", "site", "path"),
    [
        ("bert", 1, "residual", "bert.encoder.layer.0"),
        ("bert", DEPTH, "residual", "bert.encoder.layer.2"),
        ("gpt2", DEPTH, "residual", "transformer.ln_f"),
        ("llama", 0, "residual", "model.embed_tokens"),
        ("llama", 2, "mlp", "model.layers.1.mlp"),
        ("mamba", 2, "residual", "backbone.layers.1"),
    ],
)
def test_the_rise_is_that_of_a_plain_loop(tiny_folder, tmp_path, family, layer, site, path):
    model, causal = save_family(family, tiny_folder, tmp_path), family != "bert"
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_folder)

    def run(words, change):
        def hook(_, __, output):
            states = output[0] if isinstance(output, tuple) else output
            states[0, 1:-1] = change(states[0, 1:-1].clone())

        ids = torch.tensor([tokenizer(words, is_split_into_words=True).input_ids])
        with model.get_submodule(path).register_forward_hook(hook):
            logits = model(ids).logits[0]
        return cross_entropy(
            logits[:-2] if causal else logits[1:-1], ids[0, 1:-1], reduction="none"
        )

    tokens, pooled = [], {"a": [], "B": []}
    for words, tags in zip(WORDS[:20], TAGS, strict=False):
        run(words, lambda states: tokens.append(states.double()) or states)
        for pieces, tag in zip(tokens[-1].split([*map(len, words)]), tags, strict=True):
            pooled.get(tag, []).append(pieces.mean(0))
    tokens = torch.cat(tokens)
    gap = torch.stack(pooled["a"]).mean(0) - torch.stack(pooled["B"]).mean(0)
    scatter = tokens.T.cov() * (1 + torch.eye(16) * 16 / len(tokens))
    reader = torch.linalg.solve(scatter, gap)

    def erase(states):
        return states - torch.outer((states - tokens.mean(0)) @ reader / (gap @ reader), gap)

    intact, erased = (
        torch.cat([run(w, f) for w in WORDS[40:]]).mean().item() for f in (torch.clone, erase)
    )
    options = {"layers": layer, "site": site, "splits": SPLITS, "draws": 3}
    found = probing.ablate(WORDS, TAGS, model=tmp_path, **options).layers.iloc[0]
    assert (found.intact, found.rise) == pytest.approx((intact, erased - intact), abs=1e-5)
    assert abs(found.rise) > 1e-4 and (found["rank"], found.draws) == (1, 3)


@pytest.mark.parametrize("family", ["bert", "albert", "gpt2", "opt-350m", "rwkv"])
def test_an_empty_erasure_leaves_the_output_exactly_as_it_was(tiny_folder, tmp_path, family):
    model, ids = save_family(family, tiny_folder, tmp_path), torch.arange(5, 17).view(2, 6)
    before = model(ids)[0]
    for layer in range(DEPTH + 1):
        width = 8 if (family, layer) == ("opt-350m", DEPTH) else 16
        sums = EraserFit(width, np.zeros(30, int))
        sums.add(torch.randn(30, width), sums.columns(torch.arange(30)))
        with loaded_place(model, Representation("", "", width), layer) as (stack, tap):
            tap = editable(stack, tap)
        with edited(stack, tap, sums.eraser()):
            assert model(ids)[0].equal(before)
        with edited(stack, tap, lambda states: states.flip(-1)):
            assert not model(ids)[0].allclose(before)


def test_results_are_stored_and_a_second_call_carries_on(built, tmp_path, monkeypatch):
    for part in built.values():
        part.save_pretrained(tmp_path / "model")
    options, run, layers = (
        {"model": tmp_path / "model", "cache": tmp_path / "kept"},
        Ablator.run,
        [],
    )

    def interrupted_once(self, fits):
        layers.append(fits[0].representation.layer)
        if len(layers) == 2:
            raise KeyboardInterrupt
        return run(self, fits)

    monkeypatch.setattr(Ablator, "run", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        probing.ablate(SENTENCES, CASE, **options)
    alone = analyse(Store(tmp_path / "kept").read().values())
    assert alone.ablation.layer.tolist() == [0]
    assert "goes with them, at layer 0" in write_report(alone, tmp_path / "r").page.read_text()
    resumed = probing.ablate(SENTENCES, CASE, **options)
    assert probing.ablate(SENTENCES, CASE, **options).layers.equals(resumed.layers)
    assert layers == [0, 1, 1]
    whole = probing.ablate(SENTENCES, CASE, model=tmp_path / "model")
    assert whole.layers.excess.tolist() == pytest.approx(resumed.layers.excess.tolist())


def test_a_model_that_cannot_show_its_behaviour_is_refused(tiny_folder, tmp_path):
    save_family("t5", tiny_folder, tmp_path / "t5")
    headless = save_family("llama", tiny_folder, tmp_path / "headless")
    weights = {key: each for key, each in headless.state_dict().items() if "lm_head" not in key}
    headless.save_pretrained(tmp_path / "headless", state_dict=weights)
    for model, message in [
        (tiny_folder, "predicts no tokens"),
        (tmp_path / "t5", "second text"),
        (tmp_path / "headless", "lacks 1 of its weights, such as lm_head"),
    ]:
        with pytest.raises(InputError, match=message):
            probing.ablate(WORDS, TAGS, model=model)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (first(CASE), {}, "row 0 of inputs has 6 words"),
        (CASE[1:], {}, "200 sentences"),
        (CASE, {"draws": 2}, "draws"),
        (CASE, {"beyond": {"case": CASE}}, "predicts the labels entirely"),
        (CASE, {"beyond": {"half": first(HALF)}}, "so beyond\\['half'\\] needs a list"),
        (CASE, {"beyond": HALF}, "beyond must be a dict"),
        (CASE, {"behaviour": lambda logits, row: logits}, "one number"),
        (CASE, {"behaviour": lambda logits, row: np.nan}, "gave nan"),
        (CASE, {"splits": ["train"] * 200}, "no test rows"),
    ],
)
def test_mistakes_are_explained(built, labels, options, message):
    with pytest.raises(ValueError, match=message):
        probing.ablate(SENTENCES, labels, **built, **options)
