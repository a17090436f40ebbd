"""Synthetic words whose true p(T|R) is known, so that a probe's error can be computed.

A word has a form w, drawn by Zipf's law, and a tag t ~ p(t|w). Its vector is

    R = identity * e_w + signal * (a_t / 2 + z * b_t) + N(0, I),    z = +1 or -1 at random,

with random unit directions e, a and b. Each tag is thus two clusters on opposite sides, and the
best boundary is not linear. Bayes' rule over all (w, t, z) gives the posterior exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from probing.core.controls import Posterior
from probing.core.examples import Examples, Floats
from probing.core.spec import SPLITS, Data, Representation, digest
from probing.training.workload import Workload

SENTENCE_WORDS = 10
_VERSION = 1  # raise it when the same settings would give other words


class SyntheticSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["synthetic"] = "synthetic"
    signal: float = Field(default=2.0, ge=0)
    identity: float = Field(default=3.0, ge=0)
    width: int = Field(default=32, gt=0, le=4096)
    classes: int = Field(default=6, ge=2, le=50)
    forms: int = Field(default=200, gt=0, le=1000)
    train_words: int = Field(default=4000, ge=100, le=200_000)
    test_words: int = Field(default=10_000, ge=100, le=200_000)  # and as many in dev
    seed: int = Field(default=0, ge=0)


@dataclass(frozen=True)
class SyntheticSource:
    spec: SyntheticSpec
    erasure = subject = None

    @property
    def data(self) -> Data:
        settings = digest([_VERSION, self.spec.model_dump()])
        return Data(f"signal {self.spec.signal:g}", "synthetic", "tag", settings)

    def describe(
        self, layers: Sequence[int], *, residual: bool = False
    ) -> tuple[Representation, ...]:
        return (Representation("gaussians", str(_VERSION), self.spec.width),) * len(layers)

    def disk(self, representation: Representation) -> tuple[str, int, bool]:
        return "", 0, True

    def load(self, representations: Sequence[Representation], device: str) -> Workload:
        spec = self.spec
        random = np.random.default_rng(spec.seed)

        def directions(count: int) -> Floats:
            draws = random.standard_normal((count, spec.width))
            return np.asarray(draws / np.linalg.norm(draws, axis=1, keepdims=True))

        zipf = 1 / np.arange(1, spec.forms + 1)
        tags_by_form = random.dirichlet(np.full(spec.classes, 0.4), spec.forms)
        joint = (zipf / zipf.sum())[:, None] * tags_by_form  # p(w, t)
        sides = np.array([1, -1])[:, None] * directions(spec.classes)[:, None]
        tag_means = spec.signal * (directions(spec.classes)[:, None] / 2 + sides)
        means = spec.identity * directions(spec.forms)[:, None, None] + tag_means  # [V, K, 2, D]

        ends = np.cumsum([0, spec.train_words, spec.test_words, spec.test_words]).tolist()
        count = ends[-1]
        forms, tags = np.divmod(random.choice(joint.size, count, p=joint.ravel()), spec.classes)
        noise = random.standard_normal((count, spec.width))
        vectors = (means[forms, tags, random.integers(2, size=count)] + noise).astype(np.float32)

        parts = (_posterior(vectors[at : at + 500], means, joint) for at in range(0, count, 500))
        by_tag, by_form = (np.concatenate(each) for each in zip(*parts, strict=True))
        examples = Examples(
            classes=tuple(f"T{number:02}" for number in range(spec.classes)),
            labels=tags,
            rows=np.arange(count)[:, None],
            sentences=np.arange(count) // SENTENCE_WORDS,
            splits={split: slice(*ends[at : at + 2]) for at, split in enumerate(SPLITS)},
            forms=forms,
            unlabelled=dict.fromkeys(SPLITS, 0),
        )
        posterior = Posterior(by_tag, by_form, tags_by_form, joint.sum(0))
        return Workload(examples, dict.fromkeys(representations, vectors), posterior=posterior)


def _posterior(vectors: np.ndarray, means: Floats, joint: Floats) -> tuple[Floats, Floats]:
    """p(t|R) and p(w|R). In log N(R; mean, I), the term in |R|^2 is the same for every mean."""
    logs = np.tensordot(vectors, means, (1, 3)) - (means**2).sum(3) / 2  # [n, V, K, 2]
    weights = np.exp(logs - logs.max((1, 2, 3), keepdims=True)).sum(3) * joint
    weights /= weights.sum((1, 2), keepdims=True)
    return weights.sum(1), weights.sum(2)
