"""Whether the model uses what is decodable."""

from probing.core.measures import per_nat
from probing.findings.ablations import Profile, subject
from probing.findings.findings import Findings
from probing.findings.text import heading
from probing.report import usage
from probing.report.chart import GREY, Chart, Look, Panel, Series
from probing.report.document import Block, Section, folds
from probing.report.notes import model_labelled

INTRO = (
    "At one layer at a time, LEACE removes from the running model all that a linear probe could "
    "read of the labels. It is fitted on the training text, and the model's loss is measured on "
    "test. The labels count as used where they are decodable, and the loss rises clearly more than "
    "when the random directions of shuffled labels are erased. Each layer is judged alone."
)


def use(findings: Findings) -> Section:
    parts: dict[str, list[Block]] = {}
    for at, profile in enumerate(findings.profiles):
        names, units = findings.names, findings.units
        # The first one's sentences and figure are on the first screen.
        lead: list[Block] = [" ".join(usage.sentences(profile, names, units))]
        lead = [*lead, use_chart(findings, profile)] if at else []
        parts[subject(profile, names)] = [*lead, usage.sheet(profile, names, units)]
    return Section("Use", "Does the model use the labels?", INTRO, folds(parts))


def use_chart(findings: Findings, profile: Profile) -> Chart:
    names, units, effects = findings.names, findings.units, profile.effects
    x = [float(effect.fit.representation.layer or 0) for effect in effects]
    ticks, scale, unit = {at: f"{at:.0f}" for at in x}, profile.scale(units), profile.unit(units)
    information = [profile.information(effect) * per_nat(units) for effect in effects]
    probes = [Series("probe", Look.of(0), x, information)]
    rises = [
        Series("labels erased", Look.of(1), x, [effect.rise * scale for effect in effects]),
        Series(
            "random erasure", Look(GREY, "D", (4, 2)), x, [e.at_random * scale for e in effects]
        ),
    ]
    rise = f"rise in {profile.behaviour}" + (f" ({unit})" if unit else "")
    panels = [Panel("Decodable", "layer", heading("information", units), ticks, probes)]
    panels = [*(panels if profile.standing else []), Panel("Used", "layer", rise, ticks, rises)]
    name = f"decodable_and_used {names.data[profile.data]} {names.model[profile.model]}"
    caption = (
        "What a probe reads at each layer, and what erasing it there costs the model, on test."
    )
    remark = model_labelled(names, [profile.data])
    return Chart(name, subject(profile, names), caption, panels, remark)
