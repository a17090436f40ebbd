"""The answer in sentences, the same in the terminal and on the page."""

from probing.analysis.choice import Recommendation
from probing.analysis.names import Names
from probing.analysis.text import MARK, count, with_interval
from probing.controls import CONTROLS
from probing.measures import MEASURES


def finding(answer: Recommendation) -> str:
    """Whether the labels are there, and how much of them. The controls have no say in it."""
    test = answer.recommended.test
    score = next((name for name in ("acc", "r2") if name in test), "loss")
    verdict = "are decodable" if answer.decodable else "are not shown to be decodable"
    return (
        f"The labels {verdict} from this representation: information "
        f"{with_interval(test['information'])} {answer.loss_unit}, "
        f"{MEASURES[score].title} {with_interval(test[score])}."
    )


def meaning(answer: Recommendation, names: Names) -> str | None:
    """What one kind of control adds."""
    choice = answer.recommended
    if not answer.unit:
        return None
    controls = names.controls(answer.draw).capitalize()
    if "f_ent" not in choice.test:
        return f"{controls}: not run for this probe."
    shown = {
        name: with_interval(choice.test[name]) + MARK * (name in choice.inflated)
        for name in ("f_ent", "t_acc")
        if name in choice.test
    }
    against = CONTROLS[CONTROLS[answer.unit].function].random_vectors
    selectivity = f", selectivity {shown['t_acc']}" if "t_acc" in shown else ""
    return f"{controls}: gain over {against} {shown['f_ent']} {answer.loss_unit}{selectivity}."


def chosen_among(answers: list[Recommendation]) -> str:
    return f"the lowest dev loss of {count(max(each.settings for each in answers), 'setting')}"
