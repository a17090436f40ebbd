"""The tables of ablations, dose-responses and interchanges."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import pandas as pd

from probing.core.interventions import DIFFERENCE
from probing.core.measures import LossUnit, per_nat
from probing.findings.ablations import Effect, Profile
from probing.findings.doses import Doses
from probing.findings.interchanges import Cell, Swaps
from probing.findings.names import Names
from probing.findings.tables import Row, estimate_columns, frame, name_columns, source_columns


def ablation_table(profiles: Sequence[Profile], names: Names, units: LossUnit) -> pd.DataFrame:
    def row(profile: Profile, effect: Effect) -> Row:
        scale, nat = profile.scale(units), per_nat(units)
        return (
            source_columns(effect.fit)
            | {"decodable": profile.decodable(effect), "used": profile.used(effect)}
            | {"verdict": profile.verdict(effect), "beyond": ", ".join(profile.beyond)}
            | estimate_columns("information", profile.information(effect) * nat)
            | {"behaviour": profile.behaviour, "intact": effect.intact * scale}
            | estimate_columns("rise", effect.rise * scale)
            | estimate_columns("random_rise", effect.at_random * scale)
            | estimate_columns("excess", effect.excess * scale)
            | {"p_value": profile.p_values[effect], "controls": effect.kind_of_controls}
            | {"draws": len(effect.controls), "rank": effect.ablated.rank}
            | {"random_rank": effect.of_controls("rank"), "moved": effect.ablated.moved}
            | {"random_moved": effect.of_controls("moved")}
            | {name: effect.of_controls(name) for name in ("stretch", "frequency_gap")}
            | estimate_columns("information_before", effect.before * nat)
            | estimate_columns("information_after", effect.after * nat)
            | {"loss_unit": units, "key": effect.fit.key}
            | name_columns(effect.fit, names)
        )

    return frame(row(profile, effect) for profile in profiles for effect in profile.effects)


def dose_table(responses: Sequence[Doses], names: Names) -> pd.DataFrame:
    def rows(doses: Doses) -> Iterator[Row]:
        for at, strength in enumerate(doses.strengths):
            rivals = doses.control_ranges[at]
            yield (
                {"strength": strength}
                | estimate_columns("change", doses.changes[at])
                | {"random_mean": rivals.value, "random_least": rivals.low}
                | {"random_most": rivals.high, "cost": doses.costs[at]}
                | {"random_cost": doses.control_costs[at].value, "repeated": doses.repeated[at]}
                | {"representation": names.representation[doses.result.fit.representation]}
                | {"key": doses.result.fit.key}
            )

    return frame(row for doses in responses for row in rows(doses))


def generations_table(responses: Sequence[Doses]) -> pd.DataFrame:
    rows = (
        {"strength": strength, "prompt": prompt, "generation": text, "key": doses.result.fit.key}
        for doses in responses
        for strength, texts in zip(doses.strengths, doses.steered.generations, strict=False)
        for prompt, text in zip(doses.steered.prompts, texts, strict=True)
    )
    return frame(rows, ("strength", "prompt", "generation", "key"))


def interchange_table(interchanges: Sequence[Swaps], names: Names) -> pd.DataFrame:
    def row(swaps: Swaps, cell: Cell) -> Row:
        swapped, position = cell.swapped, cell.recipe.position
        return (
            {"layer": cell.layer, "position": position if position == DIFFERENCE else int(position)}
            | {"direction": cell.recipe.direction, "used": swaps.used(cell)}
            | {"verdict": swaps.verdict(cell), "p_value": swaps.p_values[cell]}
            | estimate_columns("share", cell.share)
            | estimate_columns("ceiling", cell.ceiling)
            | {"random_mean": fmean(cell.control_shares), "random_most": max(cell.control_shares)}
            | {"control_task": cell.task_share.value, "flipped": swapped.flipped}
            | {"shift": sum(swapped.own_sums) / sum(swapped.counts)}
            | estimate_columns("gap", cell.gap)
            | {"moved": swapped.moved, "random_moved": swapped.control_moved}
            | {"decodable": cell.decodable, "probe_accuracy": swapped.probe_accuracy}
            | {"direction_accuracy": swapped.own_accuracy, "key": cell.fit.key}
            | name_columns(cell.fit, names)
        )

    return frame(row(swaps, cell) for swaps in interchanges for cell in swaps.cells)
