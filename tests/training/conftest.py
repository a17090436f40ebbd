import pytest

from probing.training.compiled import library
from probing.training.compiled.library import CompiledStack
from probing.training.stack import Stack


@pytest.fixture(params=["compiled", "torch"])
def engine(request, monkeypatch):
    """The class that steps the built-in MLP during this test."""
    if request.param == "torch":
        monkeypatch.setattr(library, "kernel", lambda: None)
        return Stack
    if not library.kernel():
        pytest.skip("needs the compiled step: python -m probing.training.compiled.build")
    return CompiledStack
