"""Every number that a probe is judged by. Importing this loads no torch."""

from probing.core.measures import by_class, hits_and_losses, numeric, pairs, ranking, trees
from probing.core.measures.measure import LossUnit, Measure, per_nat

MEASURES = {
    measure.name: measure
    for module in (hits_and_losses, pairs, by_class, ranking, numeric, trees)
    for measure in module.MEASURES
}
CRITERIA = tuple(name for name, measure in MEASURES.items() if measure.control)
# A difference this small (in accuracy or nats) is not worth acting on.
NEGLIGIBLE = 0.01
SMALL = 0.02  # nats of information; for two balanced classes, an accuracy of about 0.58

__all__ = ["CRITERIA", "MEASURES", "NEGLIGIBLE", "SMALL", "LossUnit", "Measure", "per_nat"]
