"""Real mBERT on a real treebank, against an independent implementation of the method."""

from statistics import fmean

import pytest

# Test accuracy and loss: 1 layer of 40 at rate 1e-3, mean of the four seeds.
TELUGU = {
    "probing": (0.907, 0.312),
    "control_task": (0.069, 2.642),
    "control_function": (0.237, 1.933),
}


@pytest.mark.slow
def test_telugu_matches_the_reference_values(run, ud_root):
    data = "lang=custom", f"lang.path={ud_root / 'UD_Telugu-MTG'}"
    results = run(*data, "standardize=false").values()  # as the reference values were taken
    for task, (accuracy, loss) in TELUGU.items():
        scores = [result.test for result in results if result.fit.task == task]
        assert [sum(each.words) for each in scores] == [721] * 4
        assert fmean(each.accuracy for each in scores) == pytest.approx(accuracy, abs=0.02)
        assert fmean(each.loss for each in scores) == pytest.approx(loss, abs=0.03)
