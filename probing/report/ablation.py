"""An ablation as it is told: whether erasing the labels harms the model more than controls do."""

from collections.abc import Iterator
from math import isnan

from probing.core.interventions import FEWEST_CONTROLS
from probing.core.measures import LossUnit, per_nat
from probing.core.records import OWN_BEHAVIOUR
from probing.findings.ablations import BY_FORM, SHUFFLED, Effect, Profile, layers_of, subject
from probing.findings.names import Names
from probing.findings.text import count, heading, joined, number, runs, span, with_interval
from probing.report.account import Account
from probing.report.chart import GREY, Chart, Look, Panel, Series
from probing.report.notes import model_labelled
from probing.report.sheet import Cell, Sheet, Value

_WEAKER = (
    "had the weaker control of an earlier version, which erased shuffled labels. Meaningless "
    "labels beat that control too. Run the ablation again"
)


def account(profile: Profile, names: Names, units: LossUnit) -> Account:
    return Account(
        subject(profile, names),
        [_verdict(profile, names), *_findings(profile, units)],
        _sheet(profile, names, units),
        _chart(profile, names, units),
        [_match_sheet(profile, names)],
        _method(profile, names),
    )


def _erased(profile: Profile) -> str:
    return "the labels" + (f" beyond {joined(profile.beyond)}" if profile.beyond else "")


def _kind(profile: Profile) -> str:
    """Return "heads" or "neurons" if the erasure was confined to some of those."""
    vectors = profile.effects[0].fit.representation
    return "" if not vectors.parts else "heads" if vectors.parts[0].size > 1 else "neurons"


def _verdict(profile: Profile, names: Names) -> str:
    model, effects, labels = names.model[profile.model], profile.effects, _erased(profile)
    on = names.on(profile.data) + (f" in the chosen {_kind(profile)}" if _kind(profile) else "")
    if used := [effect for effect in effects if profile.used(effect)]:
        p = max(profile.p_values[effect] for effect in used)
        allowing = f", allowing for {len(profile.ranked)} layers" if profile.ranked[1:] else ""
        return (
            f"{model} uses {labels}{on}, or something that goes with them, at {layers_of(used)} "
            f"(p {'≤' if used[1:] else '='} {p:.2g}{allowing})."
        )
    none = f"No verdict on whether {model} uses {labels}{on}"
    if not any(map(profile.decodable, effects)):
        return f"{none}: no linear probe finds them to erase."
    if all(effect.kind_of_controls == SHUFFLED for effect in effects):
        return f"{none}: this ablation {_WEAKER}."
    if not any(map(profile.judged, effects)):
        return f"{none}: that takes {FEWEST_CONTROLS} control erasures at a layer that holds them."
    return (
        f"{model} is not shown to use {labels}{on}: erasing them does not raise its "
        f"{profile.behaviour} clearly more than erasing meaningless labels does."
    )


def _findings(profile: Profile, units: LossUnit) -> Iterator[str]:
    effects, scale = profile.effects, profile.scale(units)
    if not (decodable := [effect for effect in effects if profile.decodable(effect)]):
        return
    used = [effect for effect in effects if profile.used(effect)]
    top = max(used or decodable, key=lambda effect: effect.rise.value)
    rise = f"{with_interval(top.rise * scale)} {profile.unit(units)}".rstrip()
    most = "most " if len(used or decodable) > 1 else ""
    yield (
        f"Erasing them raises its {profile.behaviour} {most}at {layers_of([top])}: by {rise}, from "
        f"{number(top.intact * scale)}."
    ) + (
        f" The {len(top.controls)} controls raise it by {number(top.at_random.value * scale)} on "
        f"average, and at most by {number(max(top.control_rises) * scale)}."
        if top.controls
        else ""
    )
    if matched := [e for e in effects if e.kind_of_controls not in (SHUFFLED, "")]:
        yield _match(matched)
    if matched and (weaker := [e for e in effects if e.kind_of_controls == SHUFFLED]):
        yield f"There is no verdict at {layers_of(weaker)}, which {_WEAKER}."
    if used and (idle := [e for e in effects if profile.judged(e) and e not in used]):
        yield f"The labels are decodable, but not shown to be used, at {layers_of(idle)}."
    if used:
        others = "any other" if profile.beyond else "a"
        yield (
            "Erasure cannot tell a label from what goes with it. To spare what "
            f"{others} known confound predicts, name it in beyond."
        )
    at_one_end = profile.model.pooling in ("first", "last") and profile.data.corpus == "table"
    if at_one_end and profile.behaviour != OWN_BEHAVIOUR:
        yield (
            f"The labels were sought in the {profile.model.pooling} token and erased in all. With "
            "the pooling mean they are sought in all, which may show more use."
        )
    yield _check(profile)


def _match(effects: list[Effect]) -> str:
    """Say what the controls are, and how well they match the labels."""
    ours = span((100 * effect.ablated.moved for effect in effects), 1)
    theirs = span((100 * effect.of_controls("moved") for effect in effects), 1)
    ranks = span((effect.ablated.rank for effect in effects), 0)
    their_ranks = span((effect.of_controls("rank") for effect in effects), 0)
    gap = max(effect.of_controls("frequency_gap") for effect in effects)
    return (
        f"Each control erases {_meaningless(effects[0])}. A control moves {theirs}% of the "
        f"variance in {their_ranks} direction(s), and the real erasure {ours}% in {ranks}. The "
        f"sizes of a control's classes differ from the real ones by {gap:.0%}."
    )


def _meaningless(effect: Effect) -> str:
    if effect.kind_of_controls == SHUFFLED:
        return "the labels after shuffling them"
    if effect.kind_of_controls == BY_FORM:
        return "a random label for each word form"
    return "labels that a random readout of the vectors gives"


def _check(profile: Profile) -> str:
    effects = profile.effects
    nonlinear = "A nonlinear probe, or the model itself, may still read them."
    if all(isnan(effect.share_left) for effect in effects):
        return f"A linear probe trained on dev finds too little to check the erasure. {nonlinear}"
    if all(effect.holds or isnan(effect.share_left) for effect in effects):
        return (
            f"After erasure a linear probe of {_erased(profile)} fails, also if trained on "
            f"held-out text. {nonlinear}"
        )
    shares = span((100 * e.share_left for e in effects if not isnan(e.share_left)), 0)
    return (
        f"After erasure, a linear probe trained on held-out text finds {shares}% of what it found "
        f"before. {nonlinear}"
    )


def _file_name(kind: str, profile: Profile, names: Names) -> str:
    return " ".join([kind, names.data[profile.data], names.model[profile.model], *profile.beyond])


def _sheet(profile: Profile, names: Names, units: LossUnit) -> Sheet:
    scale, nat = profile.scale(units), per_nat(units)

    def cells(effect: Effect) -> dict[str, Cell]:
        verdict = profile.verdict(effect) if profile.decodable(effect) else "not decodable"
        return {
            "layer": str(effect.fit.representation.layer),
            _kind(profile) or "sites": runs(
                [n for p in effect.fit.representation.parts for n in p.numbers]
            ),
            "verdict": verdict,
            "rise": Value.of(effect.rise * scale),
            "controls' mean": Value(effect.at_random.value * scale),
            "controls' most": Value(max(effect.control_rises, default=float("nan")) * scale),
            "p": Value(profile.p_values[effect]),
            f"information ({units})": Value(profile.information(effect).value * nat),
        }

    unit = profile.unit(units)
    measure = f"{profile.behaviour} ({unit})" if unit else profile.behaviour
    caption = (
        f"{subject(profile, names)}: the rise in {measure} on test when the labels are erased "
        "[95% interval], and when controls are. The information is what a linear probe finds."
    )
    if profile.beyond:
        caption += " That, and whether they are decodable, is of the labels as they are."
    rows = [cells(effect) for effect in profile.effects]
    return Sheet.of(rows, 1, caption, _file_name("ablation", profile, names)).trimmed()


def _match_sheet(profile: Profile, names: Names) -> Sheet:
    def cells(effect: Effect) -> dict[str, Cell]:
        return {
            "layer": str(effect.fit.representation.layer),
            "% moved": Value(100 * effect.ablated.moved, digits=1),
            "by controls": Value(100 * effect.of_controls("moved"), digits=1),
            "stretch": Value(effect.of_controls("stretch"), digits=2),
            "rank": Value(effect.ablated.rank, digits=0),
            "of controls": Value(effect.of_controls("rank"), digits=1),
            "% off in frequency": Value(100 * effect.of_controls("frequency_gap"), digits=1),
            "% left": Value(100 * effect.share_left, digits=0),
        }

    caption = (
        "How well the controls match the labels, on average. “% moved” is the share of the "
        "variance on test that erasure changes. “Stretch” is the factor on a control's change that "
        "makes it move as much on train. “% left” is the share of its information that a linear "
        "probe keeps after erasure."
    )
    rows = [cells(effect) for effect in profile.effects]
    return Sheet.of(rows, 1, caption, _file_name("controls", profile, names)).trimmed()


def _chart(profile: Profile, names: Names, units: LossUnit) -> Chart:
    effects = profile.effects
    x = [float(effect.fit.representation.layer or 0) for effect in effects]
    ticks, scale, unit = {at: f"{at:.0f}" for at in x}, profile.scale(units), profile.unit(units)
    information = [profile.information(effect) * per_nat(units) for effect in effects]
    probes = [Series("probe", Look.of(0), x, information)]
    most = (max(effect.control_rises, default=float("nan")) * scale for effect in effects)
    rises = [
        Series("labels erased", Look.of(1), x, [effect.rise * scale for effect in effects]),
        Series(
            "controls' mean", Look(GREY, "D", (4, 2)), x, [e.at_random * scale for e in effects]
        ),
        Series.exact("controls' most", Look(GREY, "v", (1, 1.5), hollow=True), x, most),
    ]
    rise = f"rise in {profile.behaviour}" + (f" ({unit})" if unit else "")
    panels = [Panel("Used", "layer", rise, ticks, rises)]
    if profile.standing:
        panels.append(Panel("Decodable", "layer", heading("information", units), ticks, probes))
    caption = "What erasing the labels at each layer costs the model, and what a probe reads there."
    name, remark = (
        _file_name("decodable_and_used", profile, names),
        model_labelled(names, [profile.data]),
    )
    return Chart(name, subject(profile, names), caption, panels, remark)


def _method(profile: Profile, names: Names) -> str:
    effects = profile.effects
    erased = "the labels"
    if profile.beyond:
        erased = f"what a linear model of {joined(profile.beyond)} leaves of the labels"
    said = [
        f"At {layers_of(effects)} of {subject(profile, names)}, one layer at a time, we erased "
        f"{erased} from the running model with LEACE (Belrose et al. 2023), fitted on train, and "
        f"measured the rise in its {profile.behaviour} on test."
    ]
    if _kind(profile):
        said.append(f"All erasures were confined to the {_kind(profile)} that the table lists.")
    if controlled := [effect for effect in profile.ranked or effects if effect.controls]:
        draws = count(min(len(effect.controls) for effect in controlled), "control")
        said.append(f"Each of {draws} erased {_meaningless(controlled[0])}.")
    if profile.ranked:
        said.append(
            "A control had the labels' frequencies and rank, and its change was scaled to move as "
            "much of the training variance. The p-values rank the rise among the controls', and "
            "allow for all layers by step-down max-T (Westfall and Young 1993). The labels count "
            "as used where they are decodable, the rise is clearly above 0, and p is at most 0.05."
        )
    return " ".join(said)
