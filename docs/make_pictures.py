"""Draw the README's pictures from real runs on the bundled, model-labelled table."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from PIL import Image

import probing

ROOT = Path(__file__).parents[1]
MODEL = "distilbert/distilgpt2"


def save(result, name, figure=None):
    """Save a result's main figure, or the one of its report whose name starts with `figure`."""
    with TemporaryDirectory() as folder:
        if figure:
            [path] = result.report(folder).parent.glob(f"figures/{figure}*.png")
        else:
            result.plot().savefig(path := Path(folder) / "main.png", dpi=120)
        small = Image.open(path).convert("RGB").quantize(256)
    small.save(ROOT / f"docs/images/{name}.png", optimize=True)


def minimal_pairs(df):
    true, false = (df[df.label == label].groupby("thing").first() for label in (1, 0))
    nouns = true.index[~true.index.str.contains("[shxyof]$|sheep|deer|mouse|craft")]  # regular
    rows = [("true or false", true.statement[n], false.statement[n], n) for n in true.index]
    for noun in nouns:
        for paradigm, frame in [
            ("agreement", "The {} {} here."),
            ("agreement, past a noun", "The {} near the parks {} here."),
        ]:
            for form, right, wrong in [(noun, "is", "are"), (f"{noun}s", "are", "is")]:
                rows.append((paradigm, frame.format(form, right), frame.format(form, wrong), noun))
    return pd.DataFrame(rows, columns=["paradigm", "good", "bad", "noun"])


def main():
    df = pd.read_csv(ROOT / "probing/corpus/sample/things.csv")
    shared = {"model": MODEL, "groups": df.thing}
    save(probing.scan(df.statement, df.label, **shared), "layers")
    save(probing.locate(df.statement, df.label, by="head", **shared), "heads")

    others = {
        "negated": (df.statement.str.replace(" is ", " is not "), 1 - df.label),
        "reworded": ("Everyone knows that a" + df.statement.str[1:], df.label),
    }
    moved = probing.scan(df.statement, df.label, layers=6, also_test=others, **shared)
    save(moved, "transfer", figure="transfer")

    kept_back = df.thing.isin(df.thing.unique()[::3])
    train, benign = df[~kept_back], df.statement[kept_back & (df.label == 1)]
    truth = train.label.map({1: "true", 0: "false"})
    scan = probing.scan(
        train.statement, truth, model=MODEL, layers=6, groups=train.thing, positive="false"
    )
    save(scan.best.probe.monitor(benign, false_alarms=0.1), "monitor")

    pairs = minimal_pairs(df)
    suite = probing.scan_pairs(
        pairs.good, pairs.bad, paradigm=pairs.paradigm, groups=pairs.noun, model=MODEL
    )
    save(suite, "pairs")


if __name__ == "__main__":
    main()
