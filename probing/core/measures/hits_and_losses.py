"""The measures that come from each block's hits and losses."""

from probing.core.measures.measure import Measure


def _accuracy_gap(name: str, title: str, control: str) -> Measure:
    return Measure(name, title, "accuracy", -1, 1, objective="classes", of="acc", less=control)


def _loss_gap(name: str, title: str, worse: str, better: str, unit: str = "nats") -> Measure:
    return Measure(name, title, unit, of="loss", task=worse, less=better)


MEASURES = (
    Measure("information", "information", "nats"),  # the prior's loss less the probe's
    Measure("acc", "accuracy", "accuracy", 0, 1, objective="classes"),
    Measure("loss", "loss", "nats", is_error=True),
    _accuracy_gap("t_acc", "selectivity", "control_task"),
    _loss_gap("t_ent", "loss gap", "control_task", "probing"),
    _accuracy_gap("f_acc", "accuracy gap", "control_function"),
    _loss_gap("f_ent", "information gain", "control_function", "probing"),
    _loss_gap("conditional_bits", "conditional information", "baseline", "conditional", "bits"),
)
