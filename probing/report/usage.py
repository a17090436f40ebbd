"""Whether a model uses its labels: in sentences, warnings and tables."""

from collections.abc import Sequence
from math import isnan

from probing.core.measures import LossUnit, per_nat
from probing.core.spec import OWN_BEHAVIOUR
from probing.findings.ablations import Effect, Profile, layers_of, subject
from probing.findings.names import Names
from probing.findings.text import number, span, with_interval
from probing.report.sheet import Cell, Sheet, Value


def sentences(profile: Profile, names: Names, units: LossUnit) -> list[str]:
    """Return the sentences on whether the model uses the labels, the verdict first."""
    model, effects = subject(profile, names), profile.effects
    used = [effect for effect in effects if profile.used(effect)]
    harms = f"raises its {profile.behaviour} clearly more than erasing as many random directions"
    if used:
        each = f" (each of {len(effects)} layers judged alone)" if len(effects) > 1 else ""
        found = [f"{model} uses the labels at {layers_of(used)}{each}: erasing them there {harms}."]
    elif any(map(profile.decodable, effects)):
        found = [f"{model} is not shown to use the labels: no erasure of them {harms}."]
    else:
        return [f"{model} is not shown to use the labels: no linear probe finds them to erase."]
    top, scale = max(used or effects, key=lambda e: e.rise.value), profile.scale(units)
    rise = f"{with_interval(top.rise * scale)} {profile.unit(units)}".rstrip()
    rise += f" from {number(top.intact * scale)}"
    if top.controls:
        rise += f", against {with_interval(top.at_random * scale)} at random"
    found.append(f"The rise is largest at {layers_of([top])}: {rise}.")
    if idle := [e for e in effects if profile.decodable(e) and e not in used]:
        found.append(f"They are decodable, but not shown to be used, at {layers_of(idle)}.")
    else:
        found.append("Wherever they are decodable, they are also used.")
    at_one_end = profile.model.pooling in ("first", "last") and profile.data.corpus == "table"
    if at_one_end and profile.behaviour != OWN_BEHAVIOUR:
        found.append(
            f"The labels were sought in the {profile.model.pooling} token and erased in all. With "
            "the pooling mean they are sought in all, which may show more use."
        )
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


def sheet(profile: Profile, names: Names, units: LossUnit) -> Sheet:
    scale, nat = profile.scale(units), per_nat(units)

    def cells(effect: Effect) -> dict[str, Cell]:
        shown = {"decodable": profile.decodable(effect), "used": profile.used(effect)}
        return {
            "layer": str(effect.fit.representation.layer),
            f"information ({units})": Value.of(profile.information(effect) * nat),
            "rise": Value.of(effect.rise * scale),
            "at random": Value.of(effect.at_random * scale),
            "beyond random": Value.of(effect.excess * scale),
            "% left": Value(100 * effect.share_left, digits=0),
            "verdict": " and ".join(word for word in shown if shown[word]) or "neither is shown",
        }

    unit, ranks = profile.unit(units), span((e.ablated.rank for e in profile.effects), 0)
    measure = f"{profile.behaviour} ({unit})" if unit else profile.behaviour
    caption = (
        f"{subject(profile, names)}: the rise in {measure} on test"
        f" when the labels' {ranks} direction(s) are erased [95% interval]. “% left” is the share "
        "of its information that a linear probe keeps."
    )
    name = f"ablation {names.data[profile.data]} {names.model[profile.model]}"
    return Sheet.of([cells(effect) for effect in profile.effects], 1, caption, name).trimmed()
