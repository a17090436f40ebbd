"""Time analyze.py on the paper's grid of simulated fits: python benchmarks/analysis.py --help."""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from probing.store import Store

REPOSITORY = Path(__file__).resolve().parents[1]
FITS_A_FILE = 100


def store_results(root: Path, extras: bool) -> int:
    simulator = argparse.Namespace(**runpy.run_path(str(REPOSITORY / "tests/analysis/simulate.py")))
    simulate, grid = simulator.simulate, simulator.grid
    languages = [replace(simulator.ENGLISH, lang=lang) for lang in ("en", "fr", "es")]
    recipes = [fit for data in languages for fit in grid(data)]
    results = simulate(recipes, units=("token", "type") if extras else ("token",))
    if extras:
        layers = [replace(simulator.BERT, layer=layer) for layer in range(13)]
        results += simulate([simulator.recipe(vectors=v) for v in layers], ("type",), extras=True)
        results += simulate(grid(vectors=simulator.FASTTEXT, regimes=[(0, 96_000)]))
    for start in range(0, len(results), FITS_A_FILE):
        Store(root).write(results[start : start + FITS_A_FILE])
    return len(results)


def measure(root: Path, extras: bool) -> dict[str, float]:
    # In a process of its own, because a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        fits = pool.submit(store_results, root, extras).result()
    command = [sys.executable, str(REPOSITORY / "analyze.py"), f"paths.root='{root}'"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("analyze.py failed")
    return {
        "fits": fits,
        "wall_seconds": round(time.perf_counter() - start, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_megabytes": round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)),
        "page_megabytes": round((root / "report/index.html").stat().st_size / 2**20, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extras", action="store_true", help="add type controls, layers, FastText")
    parser.add_argument("--keep", type=Path, help="a new folder to keep the results and report in")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists; simulated results must not join real ones")
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(options.keep or Path(scratch), options.extras), indent=2))


if __name__ == "__main__":
    main()
