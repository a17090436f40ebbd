"""Check every entry point on a GPU against the CPU, and then time two large jobs there.

Nothing is downloaded. With --simulate it needs no GPU, and only checks torch's rules for devices.
"""

import argparse
import io
import logging
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import pytorch_lightning  # noqa: F401  (imported before any card is simulated)
import torch
import transformers
from figures import show
from simulated_card import simulated_card
from steps import SHAPES, paper_bank, random_workload
from tokenizers import Tokenizer, models, pre_tokenizers
from worlds import power_law

import probing
from probing.cli import scan as scan_command
from probing.cli import train as train_command
from probing.training.options import TrainerOptions
from probing.training.run import BankRun

TOLERANCE = 5e-3  # on scores, probabilities and vectors, all of which are of the order of 1
LAYERS, ROWS, WIDTH = 32, 10_000, 4096
ENGLISH, SLICE_STEPS = (204_585, 25_148), 1500  # words in train and dev; the paper's least budget
SUBJECTS, VERBS = ["cats", "dogs", "owls", "bees", "rats", "cows"], ["see", "eat", "fear", "like"]
OPENING = "we all know that in the wild"  # a prefix that the texts share
_scratch = TemporaryDirectory()

# From a device and an empty folder, to arrays that should not depend on the device.
Check = Callable[[str, Path], Iterator[Any]]


@cache
def statements() -> pd.DataFrame:
    rows = [
        (f"{OPENING} {subject} {verb} {thing}", int(subject in SUBJECTS[:3]))
        for subject, verb, thing in product(SUBJECTS, VERBS, SUBJECTS)
    ]
    return pd.DataFrame(rows, columns=["text", "label"]).sample(frac=1, random_state=0)


@cache
def tiny_decoder() -> str:
    """Save a random GPT-2 that knows the statements' words, and return its folder."""
    words = ["<s>", "<unk>", *OPENING.split(), *SUBJECTS, *VERBS]
    pieces = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>"))
    pieces.pre_tokenizer = pre_tokenizers.Whitespace()
    special = {"bos_token": "<s>", "eos_token": "<s>", "unk_token": "<unk>"}
    sizes = {"vocab_size": len(words), "n_embd": 16, "n_layer": 2, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, initializer_range=0.2)
    folder = f"{_scratch.name}/decoder"
    torch.manual_seed(0)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, **special).save_pretrained(folder)
    return folder


def of_scan(scan: Any) -> Iterator[Any]:
    yield from (scan.layers.information, scan.baselines.information, scan.p_value)
    yield scan.best.probe.direction / np.linalg.norm(scan.best.probe.direction)


def scan_classes(device: str, folder: Path) -> Iterator[Any]:
    vectors, labels = power_law(300, 12)
    scan = probing.scan([vectors, vectors[::-1]], labels, device=device, cache=folder)
    yield from of_scan(scan)
    yield probing.load_probe(scan.best.probe.save(folder / "probe.pt")).predict_proba(vectors)
    many = power_law(90, 120, classes=5)  # and fewer rows than columns
    yield from of_scan(probing.scan(*many, groups=np.arange(90) // 3, device=device))
    splits = ["train"] * 200 + ["dev"] * 50 + ["test"] * 50
    yield from of_scan(probing.scan(vectors, labels, splits=splits, device=device))
    yield from of_scan(probing.scan(vectors, labels, probe="means", device=device))


def scan_numbers_and_label_sets(device: str, folder: Path) -> Iterator[Any]:
    for width in 12, 120:  # by ridge's closed form, and by descent
        vectors, labels = power_law(300, width)
        yield from of_scan(probing.scan(vectors, labels + vectors[:, 0], device=device))
    sets = [{"a"} if label else {"b", "c"} if at % 3 else {"b"} for at, label in enumerate(labels)]
    yield from of_scan(probing.scan(vectors[:, :12], sets, device=device))


def scan_with_rivals(device: str, folder: Path) -> Iterator[Any]:
    vectors, labels = power_law(400, 12)
    scan = partial(probing.scan, vectors[:300], labels[:300], device=device)
    found = scan(also_test={"rest": (vectors[300:], labels[300:])}, beyond={"z": vectors[:300, 0]})
    yield from (found.transfer.information, found.beyond.information, found.beyond.p_value)
    yield from of_scan(scan(erase=(vectors[:300, 0] > 0).astype(int)))


def scan_texts(device: str, folder: Path) -> Iterator[Any]:
    table = statements()
    scan = partial(probing.scan, table.text, table.label, model=tiny_decoder(), device=device)
    found = scan(untrained=True, pooling="mean", groups=False, C=[0.1, 1])
    yield from of_scan(found)
    yield found.best.probe.predict_proba(table.text)
    splits = ["train"] * 96 + ["dev"] * 24 + ["test"] * 24
    yield scan(probe="attention", layers=[1], splits=splits, groups=False).p_value


def evaluate(device: str, folder: Path) -> Iterator[Any]:
    vectors, labels = power_law(600, 12, classes=3)
    run = partial(probing.evaluate, vectors, labels, seeds=2, device=device)
    fits = run(layers=[0, 2], width=8, max_steps=100, codelength=True).fits
    yield fits.test_loss[fits.task != "codelength"]  # a code has a length, and no test score
    yield run(probe="logistic", words=[f"w{at % 50}" for at in range(600)]).fits.test_loss


def estimators(device: str, folder: Path) -> Iterator[Any]:
    vectors, labels = power_law(300, 12)
    yield probing.ProbeClassifier(device=device).fit(vectors, labels).predict_proba(vectors)
    yield probing.ProbeRegressor(device=device).fit(vectors, labels).predict(vectors)


def readings(device: str, folder: Path) -> Iterator[Any]:
    texts, model = statements().text, tiny_decoder()
    yield from probing.activations(texts, model, device=device).values()
    yield from probing.activations(
        texts, model, [1], site="mlp", pooling="max", device=device
    ).values()
    yield probing.embed([text.split() for text in texts], model, device=device)
    yield probing.Encoder(model, layer=1, device=device).fit_transform(texts)


def maps(device: str, folder: Path) -> Iterator[Any]:
    table, options = statements(), {"model": tiny_decoder(), "device": device, "groups": False}
    for more in ({"by": "head", "top": 2}, {"by": "neuron", "top": 2}, {"positions": [-3, -1]}):
        found = probing.locate(table.text, table.label, C=0.01, layers=[1], **options | more)
        yield np.sort(found.sites.explained)
        yield found.probe.predict_proba(table.text[:5])


def interventions(device: str, folder: Path) -> Iterator[Any]:
    table, model = statements(), {"model": tiny_decoder(), "layers": [1], "device": device}
    yield probing.ablate(table.text, table.label, groups=False, draws=3, **model).layers.rise
    probe = probing.scan(table.text, table.label, groups=False, C=1, **model).best.probe
    response = probing.dose_response(
        probe, table.text[:20], lambda logits, _: logits[-1, 3], device=device
    )
    yield response.curve[["change", "random_mean", "cost"]]
    others = [text.replace(" wild ", " wild the ") for text in table.text]
    swaps = probing.interchange(
        table.text,
        others,
        answers=("see", "eat"),
        position=-1,
        direction=["probe", "trained"],
        **model,
    )
    yield swaps.layers[["shift", "gap"]]


@mock.patch.multiple(logging.root, handlers=[], level=logging.WARNING)  # Hydra sets its own
def run_train(*overrides: str) -> None:
    with mock.patch.object(sys, "argv", ["train", *overrides]):
        train_command.main()


def commands(device: str, folder: Path) -> Iterator[Any]:
    statements().to_csv(table := folder / "statements.csv", index=False)
    arguments = ["--text", "text", "--label", "label", "--model", tiny_decoder(), "--no-grouping"]
    arguments += ["--cache", str(folder / "cache")]
    scan_command.main([str(table), *arguments, "--device", device, "--out", str(folder / "scan")])
    yield from of_scan(probing.load_results(folder / "scan"))
    common = [f"encoder.name='{tiny_decoder()}'", "corpus=sample", "corpus.max_sentences=60"]
    common += [f"trainer.accelerator={device}", "logger=none", "seed=73", "stopping.max_steps=50"]
    common += [f"paths.cache='{folder / 'cache'}'"]
    for root, own in (
        ("tags", ["target=upos"]),
        ("trees", ["target=tree_depth", "probe=structural"]),
    ):
        run_train(*common, *own, f"paths.root='{folder / root}'")
        yield probing.load_results(folder / root).fits.sort_values("task").test_loss


CHECKS: list[Check] = [
    *(scan_classes, scan_numbers_and_label_sets, scan_with_rivals, scan_texts),
    *(evaluate, estimators, readings, maps, interventions, commands),
]


def largest_gap(check: Check, card: AbstractContextManager[Any]) -> float:
    """Return the largest difference between what a check gives on the CPU and on the card."""

    def arrays(device: str) -> np.ndarray:
        with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
            return np.hstack(
                [np.asarray(each, float).ravel() for each in check(device, Path(folder))]
            )

    expected = arrays("cpu")
    with card:
        return float(np.abs(arrays("cuda:0") - expected).max())


def scan_seconds(layers: int, rows: int, width: int) -> float:
    """Time a scan with all its controls, of vectors that are in memory."""
    vectors, labels = power_law(rows, width)
    given = [np.roll(vectors, at, 1) for at in range(layers)]
    start = time.perf_counter()
    str(probing.scan(given, labels, device="cuda:0"))
    return time.perf_counter() - start


def grid_seconds(words: tuple[int, int], steps: int) -> float:
    """Time the paper's 11 shapes x 6 rates x 4 seeds x 3 tasks, at one budget."""
    workload, options = random_workload(*words), TrainerOptions(accelerator="cuda:0")
    start = time.perf_counter()
    for shape in SHAPES:
        BankRun(paper_bank(shape, steps), workload, options).train()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulate", action="store_true", help="run the checks without a GPU")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--only", nargs="+", choices=[each.__name__ for each in CHECKS])
    arguments, figures = parser.parse_args(), {}
    if not (arguments.simulate or torch.cuda.is_available()):
        parser.error("torch sees no CUDA device here. Add --simulate to run the checks without one")
    logging.disable(logging.WARNING)
    for check in (each for each in CHECKS if not arguments.only or each.__name__ in arguments.only):
        try:
            gap = largest_gap(check, simulated_card() if arguments.simulate else nullcontext())
        except (Exception, SystemExit):  # a card's time is dear, so one run shows every failure
            traceback.print_exc()
            gap = np.nan
        figures[f"gap_{check.__name__}"] = gap
    passed = all(gap <= TOLERANCE for gap in figures.values())
    try:
        if not (arguments.simulate or arguments.only):
            figures["scan_seconds"] = scan_seconds(LAYERS, ROWS, WIDTH)
            figures["grid_slice_seconds"] = grid_seconds(ENGLISH, SLICE_STEPS)
    finally:
        show(figures, as_json=arguments.json)
    if not passed:
        sys.exit(f"The card differs from the CPU by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
