"""What a monitor adds to the time of `generate`: the figure in docs/performance.md."""

import argparse
import time
from contextlib import nullcontext
from statistics import median

import pandas as pd
import torch
from figures import show
from transformers import AutoModelForCausalLM, AutoTokenizer

import probing

MODELS = "EleutherAI/pythia-70m", "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
THINGS = "probing/corpus/sample/things.csv"


def overheads(name: str, turns: int, tokens: int) -> dict[str, float]:
    """Return the median of the watched time over the plain time, less 1, from alternating turns."""
    table = pd.read_csv(THINGS)
    found = probing.scan(
        table.statement[:200], table.label[:200], model=name, layers=3, tokens="all", combine=4,
        groups=table.thing[:200], C=0.01,
    )  # fmt: skip
    monitor = found.best.probe.monitor([" ".join([text] * 6) for text in table.statement[200:]])
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token, figures = tokenizer.eos_token, {}
    for batch in 1, 8:
        inputs = tokenizer(table.statement[:batch].tolist(), padding=True, return_tensors="pt")
        inputs |= {"max_new_tokens": tokens, "min_new_tokens": tokens, "do_sample": False}
        ratios, openings = [], []
        for turn in range(turns):
            seconds = {}
            for watched in (False, True)[:: 1 if turn % 2 else -1]:
                start = time.process_time()
                with monitor.watch(model) if watched else nullcontext():
                    openings += [time.process_time() - start] if watched else []
                    start = time.process_time()
                    model.generate(**inputs, pad_token_id=tokenizer.pad_token_id)
                    seconds[watched] = time.process_time() - start
            ratios.append(seconds[True] / seconds[False])
        figures[f"{name.split('/')[1]} x {batch}, %"] = 100 * (median(ratios) - 1)
    return figures | {f"{name.split('/')[1]} opening, s": median(openings)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--tokens", type=int, default=32, help="that each turn generates")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    torch.set_num_threads(1)
    parts = (overheads(name, given.turns, given.tokens) for name in MODELS)
    show({key: value for part in parts for key, value in part.items()}, as_json=given.json)
