"""Write docs/reference.md from the docstrings of the public names. `make reference` runs it."""

import dataclasses
import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path

import probing
from probing.api.map_result import BestSite
from probing.api.results import Answer
from probing.api.scan_result import Best
from probing.findings.choice import Choice
from probing.interventions.live import Live
from probing.training.trained import TrainedProbe

PAGE = Path(__file__).with_name("reference.md")
HEAD = """# API reference

`make reference` writes this page from the docstrings, so edit those and not the page. For worked
examples, start from [the tutorial](tutorial.md).
"""
# Classes that users get from a call, and never import.
RETURNED = [Answer, Best, BestSite, Choice, TrainedProbe, Live]
# Members that only the package itself uses, although their names have no underscore.
INTERNAL = {
    "*": {"of", "opened", "forward"},
    "DataSet": {"share_in"},
    "Encoder": {"folder", "layers", "spec"},
    "Live": {"after", "before", "begin_generating", "ended", "keep", "stepped"},
    "TrainedProbe": {"as_bytes", "batches", "cpu", "exclusive", "rescale", "saved_tensors"},
}


def call(name, function):
    """Return a call's signature without its types, and with long defaults left out."""
    parameters = []
    for each in inspect.signature(function).parameters.values():
        if each.name != "self":
            default = each.default
            if default is not each.empty and len(repr(default)) > 50:
                default = ...
            parameters.append(each.replace(annotation=each.empty, default=default))
    return f"{name}{inspect.Signature(parameters)}".replace("=Ellipsis", "=...").replace("'", '"')


def signature(name, function):
    lines = textwrap.wrap(
        call(name, function), 96, subsequent_indent="    ", break_on_hyphens=False
    )
    return "\n".join(["```text", *lines, "```"])


def prose(text):
    """Return a docstring's text on one line, safe for Markdown outside its code spans."""
    parts = " ".join(text.split()).replace("|", r"\|").split("`")
    parts[::2] = (part.replace("<", "&lt;") for part in parts[::2])
    return "`".join(parts)


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def described(documented):
    """Return a docstring's paragraphs, and then its `Args` as a table."""
    text, _, arguments = inspect.cleandoc(documented.__doc__ or "").partition("\nArgs:\n")
    blocks = [prose(paragraph) for paragraph in text.split("\n\n") if paragraph.strip()]
    entries = re.findall(r"^    (\w[\w, ]*): (.*(?:\n {8}.*)*)", arguments, re.M)
    rows = [(re.sub(r"\w+", r"`\g<0>`", names), prose(meaning)) for names, meaning in entries]
    return blocks + ([table(["Argument", "Meaning"], rows)] if rows else [])


def members(cls):
    """Yield the name and function of each public member, and whether it is a property."""
    hidden = INTERNAL["*"] | INTERNAL.get(cls.__name__, set())
    # Those of `Answer` are listed once, under that class.
    bases = (base for base in reversed(cls.__mro__) if base is cls or base is not Answer)
    for name, member in {k: v for base in bases for k, v in vars(base).items()}.items():
        function = member
        if isinstance(member, property | cached_property):
            function = member.fget if isinstance(member, property) else member.func
        ours = inspect.isfunction(function) and function.__module__.startswith("probing.")
        if ours and not name.startswith("_") and name not in hidden:
            yield name, function, function is not member


def of_class(cls):
    name, is_result = cls.__name__, issubclass(cls, Answer)
    blocks = [] if is_result or cls in RETURNED else [signature(f"probing.{name}", cls)]
    blocks += described(cls)
    if is_result and cls is not Answer:
        blocks.append("It also has the members of [`Answer`](#answer).")
    if (is_result or cls in RETURNED) and dataclasses.is_dataclass(cls):
        fields = [f"`.{f.name}`" for f in dataclasses.fields(cls) if not f.name.startswith("_")]
        blocks += [f"Fields: {', '.join(fields)}."] if fields else []
    rows, longer = [], []
    for member, function, is_property in members(cls):
        if "\nArgs:\n" in inspect.cleandoc(function.__doc__ or ""):
            longer += [f"#### `{name}.{member}`", signature(member, function), *described(function)]
        else:
            shown = member if is_property else call(member, function)
            rows.append((f"`.{shown}`", prose(function.__doc__ or "")))
    return blocks + ([table(["Member", "Meaning"], rows)] if rows else []) + longer


def page():
    exported = [getattr(probing, name) for name in probing.__all__]
    classes = [each for each in exported if inspect.isclass(each)]
    sections = {
        "Functions": [each for each in exported if each not in classes],
        "Results": [Answer, *(each for each in classes if issubclass(each, Answer))],
        "Parts of results": RETURNED[1:],
        "Classes to create": [each for each in classes if not issubclass(each, Answer)],
    }
    index, blocks = [], []
    for title, things in sections.items():
        links = (f"[`{each.__name__}`](#{anchor(each, exported)})" for each in things)
        index.append((title, ", ".join(links)))
        blocks.append(f"## {title}")
        for each in things:
            blocks.append(f"### {heading(each, exported)}")
            if inspect.isclass(each):
                blocks += of_class(each)
            else:
                blocks += [signature(f"probing.{each.__name__}", each), *described(each)]
    return "\n\n".join([HEAD.strip(), table(["Kind", "Names"], index), *blocks]) + "\n"


def heading(thing, exported):
    """Return a heading whose anchor is unique, although `scan` and `Scan` differ only in case."""
    name = thing.__name__
    twin = inspect.isclass(thing) and any(each.__name__ == name.lower() for each in exported)
    return f"`{name}` object" if twin else f"`{name}`"


def anchor(thing, exported):
    return heading(thing, exported).replace("`", "").replace(" ", "-").lower()


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
