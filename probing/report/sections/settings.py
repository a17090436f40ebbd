"""Every probe that was tried, and how."""

import re
from collections.abc import Sequence

from probing.core.measures import per_nat
from probing.core.solvers import is_stepped
from probing.findings.findings import Findings
from probing.findings.measured import Measured
from probing.findings.names import recipe_name, shape_name
from probing.findings.standings import main_score
from probing.grouping import group_by
from probing.report import notes
from probing.report.document import Advice, Block, Listing, Section
from probing.report.glossary import GAIN
from probing.report.sections.accounts import accounts
from probing.report.sections.common import score_cells
from probing.report.sheet import Cell, Sheet, Value

_UNSCALED = re.compile("(, )?not standardised")


def settings(findings: Findings) -> Section:
    members = (member for group in findings.distinct_groups for member in group.having("loss"))
    recipes = sorted(group_by(members, lambda m: m.fit).values(), key=lambda of: of[0].dev_loss())
    caption = "Each setting's dev loss, and its test scores [95% interval]."
    rows = [_row(findings, own) for own in recipes]
    if any("f_ent" in member.test for own in recipes for member in own):
        caption += f" {GAIN}"
    if not any(own[0].fit.standardize for own in recipes):  # said once, it leaves the table narrow
        caption += " No probe's inputs were standardised."
        rows = [row | {"training": _UNSCALED.sub("", str(row["training"]))} for row in rows]
    sheet = Sheet.of(rows, 4, caption, "settings")
    blocks: list[Block] = [Listing(sheet.trimmed(), "criteria.csv")]
    if any(data.corpus != "arrays" for data in findings.names.data):
        text = "For the paired difference between two rows on the same data, give analyze.py"
        blocks.append(Advice(text, "'compare=[ID,ID]'"))
    intro = "Select a heading to sort by it. Choose a setting by its dev loss, not by a test score."
    return Section("All settings", "What else was tried?", intro, blocks if recipes[1:] else [])


def methods(findings: Findings, read: str) -> Section:
    results, blocks = findings.results, [*dict.fromkeys(each.method for each in accounts(findings))]
    if results:
        blocks.append(notes.methods(results, findings.names, findings.units))
    else:
        blocks.append(
            notes.without_probes([r for r in findings.all if not r.located], findings.names)
        )
    blocks += notes.cut_short(results)
    bests = [row.best for row in findings.standings]
    seeds = {len(member.setting.seeds) for member in bests if is_stepped(member.fit)}
    if 1 in seeds:
        blocks.append("With one seed, an interval leaves out the variation between seeds.")
    if 2 in seeds:
        blocks.append(
            "With two seeds, a score's interval speaks for those two probes, and a third might "
            "fall outside it. A difference between settings allows for other seeds."
        )
    return Section("Methods", "How was it measured?", "", [*blocks, f"Read {read}"])


def _row(findings: Findings, members: Sequence[Measured]) -> dict[str, Cell]:
    """Return the table row of one recipe, with its scores under each kind of control."""
    names, first = findings.names, members[0]
    shape = shape_name(first.fit.probe)
    cells: dict[str, Cell] = {
        "probe": shape,
        "data": names.short[first.fit.data],
        "model": names.vectors(first.fit),
        "training": recipe_name(first.fit).removeprefix(shape).lstrip(", "),
        "id": first.setting.id,
        "dev loss": Value(first.dev_loss() * per_nat(findings.units)),
    }
    cells |= score_cells(findings, first, [main_score(first.test), "information"])
    for member in members:
        for name, cell in score_cells(findings, member, ["t_acc", "f_ent"]).items():
            cells[f"{name}, {names.controls(member.setting.draw)}"] = cell
    return cells
