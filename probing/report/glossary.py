"""The terms that a page explains, each where it first appears."""

import re

NAMES_GAIN = r"information gain"
GAIN = (
    "Information gain (f_ent) is how much lower the probe's loss is than on random vectors. "
    "Information is how much lower it is than that of guessing from the training labels alone."
)

# By the pattern that finds it: the term, and what it means.
TERMS = {
    r"information": (
        "Information",
        "how much lower the probe's loss is than that of guessing from the training labels alone "
        "(the prior), in nats or bits per example; 0 means that the vectors did not help",
    ),
    r"\bR2\b": ("R2", "the share of the labels' variance that the probe explains"),
    r"AUROC": ("AUROC", "how well the probe ranks the examples; 0.5 is chance"),
    r"pair accuracy": (
        "Pair accuracy",
        "the share of pairs in which the good text scores highest, with a tie counting half",
    ),
    r"model's answer": (
        "The model's answer",
        "the text or the words to which the model itself gives the highest probability",
    ),
    r"micro F1": ("Micro F1", "the harmonic mean of precision and recall, over all labels at once"),
    r"macro F1": ("Macro F1", "the mean of each label's own F1"),
    r"commonest labels": (
        "Commonest labels",
        "always guessing the commonest training label, and all that most examples have",
    ),
    r"UUAS": (
        "UUAS",
        "the share of the gold tree's edges that the predicted tree has, without punctuation",
    ),
    r"DSpr": ("DSpr", "the rank correlation of predicted with gold distances between words"),
    r"NSpr": ("NSpr", "the rank correlation of predicted with gold depths"),
    r"chain of neighbours": ("Chain of neighbours", "each word joined to the one before it"),
    r"majority class": ("Majority class", "always guessing the commonest training label"),
    r"form lookup": ("Form lookup", "guessing each word's commonest training label"),
    r"bag of words": ("Bag of words", "a probe on the text's words and short runs of letters"),
    r", length \d": ("Length", "a probe on how long the text is"),
    r"layer 0": (
        "Layer 0",
        "the embeddings, which know each token but not its context. As a baseline for texts, it "
        "is their mean over all tokens",
    ),
    r"untrained": ("Untrained", "the same architecture with random weights"),
    r"arbitrary tokens": (
        "Control task",
        "the same training of a direction, with each answer replaced by an arbitrary token",
    ),
    r"control task": (
        "Control task",
        "the same probe's accuracy on random labels, which is what it can memorise",
    ),
    r"\b\d+x\d+\b": ("1x40", "a probe with one hidden layer of 40 units"),
    r"\blr \d": ("lr", "its learning rate"),
    r"logistic, C": ("C", "the inverse of a linear probe's penalty"),
    r"ridge, alpha": ("alpha", "a linear probe's penalty"),
    "token controls|Controls: token": (
        "Token controls",
        "a random label or vector for each example",
    ),
    "type controls|Controls: type": (
        "Type controls",
        "a fixed random label or vector for each word form, which a probe can learn",
    ),
    "shuffled (labels|controls)|Controls: shuffled": (
        "Shuffled labels",
        "the true ones in a random order",
    ),
    r"random vectors": (
        "Random vectors",
        "the same probe on noise in place of the representation (the control function)",
    ),
    r"selectivity": ("Selectivity", "the probe's accuracy minus its control task's (t_acc)"),
    NAMES_GAIN: (
        "Information gain",
        "how much lower the probe's loss is than on random vectors (f_ent), whereas information "
        "sets it against the prior",
    ),
    r"the paper's": ("The paper", "Zhu and Rudzicz (2020), who compared these criteria"),
    r"loss gap": ("Loss gap", "the control task's loss minus the probe's (t_ent)"),
    r"accuracy gap": ("Accuracy gap", "the probe's accuracy minus that on random vectors (f_acc)"),
    r"balanced accuracy": ("Balanced accuracy", "the mean of the labels' recalls"),
    r"precision": ("Precision", "the share of a prediction's examples that have that label"),
    r"\brecall\b(?! at)": ("Recall", "the share of a label's examples that are found"),
    r"recall at 1%": (
        "Recall at 1% false positives",
        "the share of the positive class that is found while at most 1% of the first is flagged",
    ),
    r"compression": (
        "Compression",
        "how many times shorter the training labels are when a probe learns as they are sent",
    ),
    r"\bKL\b(?! (divergence|on neutral))": (
        "KL",
        "how far the probe's probabilities are from the true ones",
    ),
    r"KL divergence": (
        "KL divergence",
        "how far steering moves the model's predictions; 0 is not at all",
    ),
}


class Glossary:
    """The terms that a page has yet to explain."""

    def __init__(self) -> None:
        self._left = dict(TERMS)

    def new_in(self, text: str) -> list[tuple[str, str]]:
        found = [pattern for pattern in self._left if re.search(pattern, text, re.I)]
        meanings: dict[str, str] = {}
        for term, meaning in map(self._left.pop, found):
            meanings.setdefault(term, meaning)  # of two senses, the narrower is listed first
        return list(meanings.items())
