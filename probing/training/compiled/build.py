"""Compile the step, once for each instruction set: `python -m probing.training.compiled.build`.

The install runs this file too, so it imports only the standard library.
"""

import hashlib
import os
import platform
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

HERE = Path(__file__).parent
FLAGS = (
    *("-std=c++17", "-O2", "-ftree-vectorize", "-ffp-contract=fast", "-fno-math-errno"),
    *("-shared", "-fPIC", "-fvisibility=hidden"),
)
# Named as torch names what a CPU can do. The default has NEON on ARM, and SSE2 on x86.
VARIANTS: dict[str, tuple[str, ...]] = {"default": ()}
if platform.machine().lower() in ("x86_64", "amd64"):
    VARIANTS |= {"avx2": ("-mavx2", "-mfma"), "avx512": ("-mavx512f", "-mavx512dq", "-mfma")}


def library_name(variant: str) -> str:
    """Return a build's file name. Its digest of the sources keeps stale builds from loading."""
    sources = sorted([*HERE.glob("*.cpp"), *HERE.glob("*.h")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return f"step-{variant}-{digest[:12]}.so"


def compile_variant(variant: str, folder: Path, flags: Sequence[str] = ()) -> Path:
    """Compile one variant. Raise OSError without a compiler, and CalledProcessError if it fails."""
    compiler, library = shlex.split(os.environ.get("CXX") or "c++"), folder / library_name(variant)
    options = [*FLAGS, *VARIANTS[variant], *flags]
    subprocess.run([*compiler, *options, HERE / "step.cpp", "-o", library], check=True)
    return library


def build(folder: Path = HERE) -> list[Path]:
    for old in folder.glob("step-*.so"):
        old.unlink()
    return [compile_variant(variant, folder) for variant in VARIANTS]


if __name__ == "__main__":
    print(*build(), sep="\n")
