"""A dose-response as it is told: what steering does to a behaviour, and what it costs."""

from collections.abc import Iterator, Sequence
from math import isnan

from probing.core.interventions import FEWEST_CONTROLS
from probing.core.records import OWN_BEHAVIOUR
from probing.findings.doses import COSTLY, Doses
from probing.findings.intervals import SIGNIFICANT
from probing.findings.names import Names
from probing.findings.text import clipped, count, joined, layer_runs, number, span, with_interval
from probing.report.account import Account
from probing.report.chart import GREY, Chart, Look, Panel, Series
from probing.report.sheet import Cell, Sheet, Value


def account(doses: Doses, names: Names) -> Account:
    vectors = doses.result.fit.representation
    layers = layer_runs([each.layer for each in vectors.wholes])
    place = f"{layers} of {names.model[names.model_of[vectors]]}"
    if vectors.parts:
        sites = sum(len(part.numbers) for part in vectors.parts)
        place = f"{count(sites, 'head' if vectors.site == 'heads' else 'neuron')} in {place}"
    generations = _generations(doses)
    return Account(
        place, [_verdict(doses, place), *_findings(doses)], _sheet(doses), _chart(doses, place),
        [generations], _method(doses, place), [generations],
    )  # fmt: skip


def _behaviour(doses: Doses) -> str:
    return f"the {doses.steered.behaviour}"


def _matched(doses: Doses) -> str:
    return "at equal cost" if doses.steered.own.costs else "of equal length"


def _verdict(doses: Doses, place: str) -> str:
    none = f"No verdict on whether the probe's direction steers {_behaviour(doses)} at {place}"
    if not doses.has_controls:
        return (
            f"{none}: that takes {FEWEST_CONTROLS} control directions and a test of the labels, "
            "which the probe that scan or locate returns has by default."
        )
    if not doses.decodable:
        return f"{none}: its labels are not decodable (p = {doses.steered.probe_p_value:.2g})."
    if doses.p_value <= SIGNIFICANT and not doses.steers:
        return (
            f"The probe's direction is not shown to steer {_behaviour(doses)} at {place}: it beats "
            "its controls, but these texts are too few or too unlike for a clear slope."
        )
    does = "steers" if doses.steers else "is not shown to steer"
    return (
        f"The probe's direction {does} {_behaviour(doses)} at {place} (p = {doses.p_value:.2g}: "
        f"{doses.rivals or 'none'} of {len(doses.steered.controls)} controls did as much "
        f"{_matched(doses).replace('of', 'at')})."
    )


def _findings(doses: Doses) -> Iterator[str]:
    slopes, label = doses.control_slopes, doses.result.summary.classes[0]
    yield f"Each unit of strength towards “{label}” changes it by {with_interval(doses.slope)}." + (
        f" Probes of shuffled labels change it by {number(slopes.mean())} on average, and at most "
        f"by {number(slopes.max())}, up or down."
        if len(slopes)
        else ""
    )
    if min(doses.strengths) * max(doses.strengths) >= 0:
        yield "Doses on one side of 0 cannot tell steering from damage."
    if not doses.steered.own.costs:
        yield "This model predicts no tokens, so the cost of steering it is not known."
        return
    paid = [at for at, strength in enumerate(doses.strengths) if strength]
    shares = [
        100 * cost / doses.costs[at]
        for at in paid
        for cost in (doses.control_costs[at].low, doses.control_costs[at].high)
        if doses.costs[at] and not isnan(cost)
    ]
    yield (
        f"On neutral text these doses cost up to {max(doses.costs):.2g} nats of KL divergence a "
        "token."
    ) + (f" The controls' doses cost {span(shares, 0)}% of that." if shares else "")
    if doses.costly:
        yield (
            f"At {_strengths(doses, doses.costly)}, that is over {COSTLY:g} nats, which damages "
            "the model's predictions in general."
        )
    if doses.looping:
        worst = max(doses.looping, key=doses.repeated.__getitem__)
        example = clipped(max(doses.steered.generations[worst], key=_sameness).strip(), 80)
        yield f"At {_strengths(doses, doses.looping)}, the model repeats itself, as in “{example}”."


def _sameness(text: str) -> float:
    """Return a measure that is highest for a text which says the same few things again."""
    return len(text) / max(1, len({text[at : at + 4] for at in range(len(text))}))


def _strengths(doses: Doses, places: Sequence[int]) -> str:
    noun = "strengths" if places[1:] else "strength"
    return f"{noun} {joined(f'{doses.strengths[at]:g}' for at in places)}"


def _sheet(doses: Doses) -> Sheet:
    rows: list[dict[str, Cell]] = [
        {
            "strength": f"{strength:g}",
            "change [95% interval]": Value.of(doses.changes[at]),
            "controls [range]": Value.of(doses.control_ranges[at]),
            "cost (nats)": Value(doses.costs[at], digits=4),
            "controls' cost": Value(doses.control_costs[at].value, digits=4),
            "% repeated": Value(100 * doses.repeated[at], digits=0),
        }
        for at, strength in enumerate(doses.strengths)
    ]
    caption = (
        f"The mean change in {_behaviour(doses)}. Strength is in standard deviations of the "
        "probe's training vectors."
    )
    if doses.steered.own.costs:
        caption += " The cost is the KL divergence for each token of neutral text."
    return Sheet.of(rows, 1, caption, "dose_response").trimmed()


def _generations(doses: Doses) -> Sheet:
    steered = doses.steered
    rows = [
        [clipped(prompt, 60), f"{strength:g}", texts[at].strip()]
        for at, prompt in enumerate(steered.prompts)
        for strength, texts in zip(steered.strengths, steered.generations, strict=True)
    ]
    caption = "What the model writes under each dose, always taking its likeliest token."
    return Sheet(["prompt", "strength", "continuation"], rows, 2, caption, "generations")


def _chart(doses: Doses, place: str) -> Chart:
    x, grey, ours = list(doses.strengths), Look(GREY, "", (1, 1.5)), "the probe's direction"
    series = [
        Series.exact(f"controls {_matched(doses)}", grey, x, y) for y in doses.control_changes
    ]
    series.append(Series(ours, Look.of(1), x, doses.changes))
    ticks, across = {at: f"{at:g}" for at in x}, "strength (standard deviations)"
    measure = "behaviour" if doses.steered.behaviour == OWN_BEHAVIOUR else "log odds"
    panels = [Panel("Effect", across, f"change in {measure}", ticks, series)]
    if doses.steered.own.costs:
        costs = [Series.exact(ours, Look.of(1), x, doses.costs)]
        panels.append(Panel("Cost", across, "KL on neutral text (nats)", ticks, costs))
    caption = f"What adding the direction to every token does to {_behaviour(doses)}."
    return Chart("dose_response", place, caption, panels)


def _method(doses: Doses, place: str) -> str:
    steered = doses.steered
    said = (
        f"At {place}, we added a linear probe's direction to every token, in units of the "
        "standard deviation of its training vectors along it, and measured the change in "
        f"{_behaviour(doses)} on {count(sum(steered.counts), 'text')}."
    )
    if not steered.controls:
        return said
    scaled = "were scaled to its length"
    if steered.own.costs:
        scaled = (
            "were scaled, at each strength, to cause about the same KL divergence on neutral text"
        )
    return (
        f"{said} The {len(steered.controls)} controls were the directions of probes trained in the "
        f"same way on shuffled labels, and {scaled}. The p-value ranks the size of the "
        "least-squares slope among theirs."
    )
