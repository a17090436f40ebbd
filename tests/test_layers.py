"""Data flows one way, and imports point only backwards along it."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "probing"
ORDER = [
    *("printable", "errors", "option_names", "progress", "devices", "files", "grouping"),
    "torch_state",
    *("core", "corpus", "encoders", "training", "store", "interventions", "findings", "report"),
    *("tracking", "engine", "api", "cli", "__init__"),
]
USERS = {"hydra": {"cli"}, "omegaconf": {"cli"}, "wandb": {"tracking"}}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_backwards(part):
    assert {path.stem for path in PACKAGE.glob("[a-z]*")} - {"py"} == set(ORDER[:-1])
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        for first, *rest in imports(path):
            assert part in USERS.get(first, {part}), f"{path} imports {first}"
            if first == "probing":
                assert ORDER.index(rest[0]) <= ORDER.index(part), f"{path} imports {rest[0]}"
            if part in ("store", "findings", "report", "tracking"):
                assert first != "torch" and rest[:1] not in (["training"], ["encoders"]), path
