"""Whether a model uses its labels: in sentences, warnings and tables."""

from collections.abc import Iterator, Sequence
from math import isnan, nan

import pandas as pd

from probing.analysis.ablations import Effect, Profile
from probing.analysis.names import Names
from probing.analysis.sheet import Cell, Sheet, Value
from probing.analysis.tables import Row, estimate_columns, frame, name_columns, source_columns
from probing.analysis.text import layer_runs, number, span, with_interval
from probing.measures import LossUnit, per_nat
from probing.spec import OWN_BEHAVIOUR
from probing.tasks import LEAST_DRAWS


def subject(profile: Profile, names: Names) -> str:
    on = f" on {names.short[profile.data]}" * (len(names.title) > 1)
    return names.model[profile.model] + on


def sentences(profile: Profile, names: Names, units: LossUnit) -> list[str]:
    """The verdict first."""
    model, effects = subject(profile, names), profile.effects
    used = [effect for effect in effects if profile.used(effect)]
    harms = f"raises its {profile.behaviour} clearly more than erasing as many random directions"
    if used:
        each = f" (each of {len(effects)} layers judged alone)" * (len(effects) > 1)
        found = [f"{model} uses the labels at {_layers(used)}{each}: erasing them there {harms}."]
    elif any(map(profile.decodable, effects)):
        found = [f"{model} is not shown to use the labels: no erasure of them {harms}."]
    else:
        return [f"{model} is not shown to use the labels: no linear probe finds them to erase."]
    top, scale = max(used or effects, key=lambda e: e.rise.value), profile.scale(units)
    found.append(
        f"The rise is largest at {_layers([top])}: {with_interval(top.rise * scale)} "
        + f"{profile.unit(units)} " * bool(profile.unit(units))
        + f"from {number(top.intact * scale)}"
        + f", against {with_interval(top.at_random * scale)} at random" * bool(top.controls)
        + "."
    )
    if idle := [e for e in effects if profile.decodable(e) and e not in used]:
        found.append(f"They are decodable, but not shown to be used, at {_layers(idle)}.")
    else:
        found.append("Wherever they are decodable, they are also used.")
    return [*found, _check(effects)]


def _check(effects: Sequence[Effect]) -> str:
    nonlinear = "A nonlinear probe, or the model itself, may still read them."
    if all(isnan(effect.share_left) for effect in effects):
        return f"A linear probe trained on dev finds too little to check the erasure. {nonlinear}"
    if all(effect.holds or isnan(effect.share_left) for effect in effects):
        return f"After erasure a linear probe fails, also if trained on held-out text. {nonlinear}"
    shares = span((100 * e.share_left for e in effects if not isnan(e.share_left)), 0)
    return (
        f"After erasure, a linear probe trained on held-out text finds {shares}% of what it found "
        f"before. {nonlinear}"
    )


def warnings(profile: Profile, names: Names) -> Iterator[str]:
    model, effects = subject(profile, names), profile.effects
    if leaky := [effect for effect in effects if effect.leaks]:
        yield (
            f"{model}: at {_layers(leaky)} the erasure leaves much of the labels in held-out "
            "text, so the model may use them more than this shows. More training text helps."
        )
    if few := [effect for effect in effects if len(effect.controls) < LEAST_DRAWS]:
        yield f"{model}: {_layers(few)} had under {LEAST_DRAWS} random erasures, so no verdict."
    if (spared := effects[0].ablated.spared) > 0.01:
        yield (
            f"{model}: {spared:.0%} of what is labelled lies at the first position, which is never "
            "erased in a decoder. With bos at its default, nothing labelled lies there."
        )
    at_one_end = profile.model.pooling in ("first", "last") and profile.data.corpus == "table"
    if at_one_end and profile.behaviour != OWN_BEHAVIOUR:
        yield (
            f"{model}: the labels are sought in the {profile.model.pooling} token alone, but the "
            "loss is that of all the others. Set pooling to mean."
        )
    helps = any(effect.rise.high < 0 and effect.excess.high < 0 for effect in effects)
    if helps and profile.behaviour == OWN_BEHAVIOUR and not any(map(profile.used, effects)):
        yield f"{model}: erasure lowers your behaviour. It must be a loss, where more is worse."


def sheet(profile: Profile, names: Names, units: LossUnit) -> Sheet:
    scale, nat = profile.scale(units), per_nat(units)

    def cells(effect: Effect) -> dict[str, Cell]:
        verdict = ["decodable"] * profile.decodable(effect) + ["used"] * profile.used(effect)
        return {
            "layer": str(effect.fit.representation.layer),
            f"information ({units})": Value.of(profile.information(effect) * nat),
            "rise": Value.of(effect.rise * scale),
            "at random": Value.of(effect.at_random * scale),
            "beyond random": Value.of(effect.excess * scale),
            "% left": Value(100 * effect.share_left, digits=0),
            "verdict": " and ".join(verdict) or "neither is shown",
        }

    unit, ranks = profile.unit(units), span((e.ablated.rank for e in profile.effects), 0)
    measure = profile.behaviour + f" ({unit})" * bool(unit)
    caption = (
        f"{subject(profile, names)}: the rise in {measure} on test"
        f" when the labels' {ranks} direction(s) are erased [95% interval]. “% left” is the share "
        "of its information that a linear probe keeps."
    )
    name = f"ablation {names.data[profile.data]} {names.model[profile.model]}"
    return Sheet.of([cells(effect) for effect in profile.effects], 1, caption, name).trimmed()


def table(profiles: Sequence[Profile], names: Names, units: LossUnit) -> pd.DataFrame:
    def row(profile: Profile, effect: Effect) -> Row:
        scale, nat = profile.scale(units), per_nat(units)
        moved = [each.ablated.moved for each in effect.controls if each.ablated]
        return (
            source_columns(effect.fit)
            | {"decodable": profile.decodable(effect), "used": profile.used(effect)}
            | estimate_columns("information", profile.information(effect) * nat)
            | {"behaviour": profile.behaviour, "intact": effect.intact * scale}
            | estimate_columns("rise", effect.rise * scale)
            | estimate_columns("random_rise", effect.at_random * scale)
            | estimate_columns("excess", effect.excess * scale)
            | {"p_value": effect.p_value}
            | {"rank": effect.ablated.rank, "draws": len(moved), "moved": effect.ablated.moved}
            | {"random_moved": sum(moved) / len(moved) if moved else nan}
            | estimate_columns("information_before", effect.before * nat)
            | estimate_columns("information_after", effect.after * nat)
            | {"loss_unit": units, "key": effect.fit.key}
            | name_columns(effect.fit, names)
        )

    return frame(row(profile, effect) for profile in profiles for effect in profile.effects)


def _layers(effects: Sequence[Effect]) -> str:
    return layer_runs([effect.fit.representation.layer for effect in effects])
