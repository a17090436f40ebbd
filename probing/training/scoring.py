"""Loss and accuracy on a split, kept by block of sentences so that intervals can come later."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from probing.corpus.examples import Ints
from probing.spec import Scores, Split, Truth
from probing.training.data import Inputs, ProbeData
from probing.training.member import Member
from probing.training.workload import Floats

BLOCKS = 64
BATCH_WORDS = 2048

Candidate = tuple[Member, dict[str, Tensor]]  # a member's probe, with these weights


def sentence_blocks(sentences: Ints) -> Ints:
    """Each example's block: the sentences in order, cut into up to 64 runs of equal length."""
    sentence: Ints = np.cumsum(np.diff(sentences, prepend=sentences[0]) != 0)
    count = int(sentence[-1]) + 1
    return sentence * min(BLOCKS, count) // count


class _Tally:
    """Running sums for one probe."""

    def __init__(self, blocks: int) -> None:
        self.loss_sums = np.zeros(blocks)
        self.hits = np.zeros(blocks)
        self.unseen_hits = 0
        self.expected_loss = 0.0  # under the true distribution


@torch.no_grad()
def score(candidates: Sequence[Candidate], data: ProbeData, split: Split) -> list[Scores]:
    examples = data.splits[split]
    blocks = sentence_blocks(data.examples.sentences[examples])
    words = np.bincount(blocks)
    tallies = [_Tally(len(words)) for _ in candidates]
    for member, _ in candidates:
        member.probe.eval()
    for start in range(0, len(examples), BATCH_WORDS):
        part = slice(start, start + BATCH_WORDS)
        batch, unseen = data.tensor(examples[part]), data.unseen[examples[part]]
        gathered: dict[Inputs, Tensor] = {}
        for (member, weights), tally in zip(candidates, tallies, strict=True):
            view = member.view
            if view.inputs not in gathered:
                gathered[view.inputs] = view.inputs[batch]
            logits = torch.func.functional_call(member.probe, weights, gathered[view.inputs])
            log_q, labels = logits.log_softmax(1), view.labels[batch]
            losses = -log_q.gather(1, labels[:, None])[:, 0].cpu().numpy()
            hits = (logits.argmax(1) == labels).cpu().numpy()
            tally.loss_sums += np.bincount(blocks[part], losses, len(words))
            tally.hits += np.bincount(blocks[part], hits, len(words))
            tally.unseen_hits += int(hits[unseen].sum())
            if view.truth is not None:
                tally.expected_loss -= (view.truth[examples[part]] * log_q.cpu().numpy()).sum()

    def finish(tally: _Tally, truth: Floats | None) -> Scores:
        return Scores(
            # float32 losses carry seven digits; more would only bloat the result files.
            loss_sums=tuple(float(f"{total:.7g}") for total in tally.loss_sums),
            hits=tuple(tally.hits.astype(int).tolist()),
            words=tuple(words.tolist()),
            unseen_hits=tally.unseen_hits,
            unseen_words=int(data.unseen[examples].sum()),
            truth=None if truth is None else _truth(truth[examples], tally.expected_loss),
        )

    return [finish(t, m.view.truth) for (m, _), t in zip(candidates, tallies, strict=True)]


def _truth(posterior: Floats, expected_loss: float) -> Truth:
    # KL(p || q) = H(p, q) - H(p), averaged over the inputs; p(Y) is the mean of p(Y|X).
    p = torch.from_numpy(posterior)
    conditional = float(torch.special.entr(p).sum(1).mean())
    entropy = float(torch.special.entr(p.mean(0)).sum())
    return Truth(entropy, conditional, kl=float(expected_loss) / len(p) - conditional)
