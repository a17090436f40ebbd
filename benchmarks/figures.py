"""Printing a benchmark's figures."""

import json
from collections.abc import Mapping


def show(figures: Mapping[str, float], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        print("\n".join(f"{name:40}{value:12.4g}" for name, value in figures.items()))
