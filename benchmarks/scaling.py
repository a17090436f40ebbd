"""Time and peak memory as the corpus grows. The largest case needs 17 GB of memory. Linux only."""

import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from steps import paper_bank, random_workload

from probing.spec import Probe
from probing.training.options import TrainerOptions
from probing.training.run import BankRun

ENGLISH, SPANISH = (204_585, 25_148), (382_436, 37_151)  # words in train, and in dev


def bank(train: int, other: int, largest: bool) -> dict[str, float]:
    workload = random_workload(train, other)
    if largest:  # the grid's largest bank, with its seven budgets cut short
        fits = [fit for steps in range(16, 128, 16) for fit in paper_bank(Probe(2, 160), steps)]
    else:  # the three tasks for one whole epoch
        fits = list(paper_bank(Probe(1, 40), -(-train // 32))[:3])
    start = time.perf_counter()
    BankRun(fits, workload, TrainerOptions()).train()
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}


if __name__ == "__main__":
    cases = {
        "largest_bank_spanish": (*SPANISH, True),
        "epoch_english": (*ENGLISH, False),
        "epoch_english_x10": (10 * ENGLISH[0], 10 * ENGLISH[1], False),
    }
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        figures = {name: pool.submit(bank, *case).result() for name, case in cases.items()}
    print(json.dumps(figures, indent=2))
