"""The LightningModule: fits of one probe shape, each with its own early stopping."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pytorch_lightning import LightningModule
from torch import nn

from probing.core.spec import Fit, trajectories
from probing.training.compiled import library
from probing.training.compiled.library import OBJECTIVES, CompiledStack, compiled_stacks
from probing.training.data import Chunk, ProbeData
from probing.training.member import Member
from probing.training.outcome import DevWatcher, Outcome
from probing.training.probes import is_stackable, layer_weights
from probing.training.scoring import Candidate, dev_scores, final_scores
from probing.training.stack import Stack, torch_stacks
from probing.training.stopping import Snapshot
from probing.training.views import Views
from probing.training.workers import Workers, split_evenly

Scored = TypeVar("Scored")
AnyStack = Stack | CompiledStack


class Bank(LightningModule):
    """Probes that train together, a chunk a step, and are judged where an epoch or budget ends."""

    def __init__(
        self,
        fits: Sequence[Fit],
        data: ProbeData,
        workers: Workers,
        *,
        keep_weights: bool = False,
        watcher: DevWatcher | None = None,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.data = data
        self.workers = workers
        self.keep_weights = keep_weights
        self.watcher = watcher
        self._keep([Member(budgets, data.views) for budgets in trajectories(fits)])
        self.step = 0
        self.outcomes: dict[str, Outcome] = {}  # by the fit's key
        self._stacks: list[AnyStack] = []
        self._plain: list[Member] = []

    def configure_optimizers(self) -> None:
        """Return no optimizer, since each member steps its own."""

    def on_train_start(self) -> None:
        self._regroup()

    def training_step(self, chunk: Chunk, index: int) -> None:
        list(self.workers.map(lambda stack: stack.train(chunk), self._stacks))
        for member in self._plain:
            member.train(chunk)
        self.step = chunk.stop
        epoch_end = self.step % self.data.epoch_steps == 0
        due = [m for m in self.live if epoch_end or self.step in m.stopping.budgets]
        if due:
            self._judge(due, epoch_end)
        if any(member.stopping.bad_epochs or not member.stopping.budgets for member in due):
            self._regroup()
        if not self.live:
            self.trainer.should_stop = True

    def teardown(self, stage: str) -> None:
        """Free the members, which Lightning's reference cycles would keep until a collection."""
        del self.live, self.probes, self._stacks, self._plain

    def _keep(self, members: list[Member]) -> None:
        """Keep the members that still train, and free the others' weights and moments."""
        self.live = [member for member in members if member.stopping.budgets]
        self.probes = nn.ModuleList(member.probe for member in self.live)

    def _regroup(self) -> None:
        """Restack the members that still train, at their current learning rates."""
        self._keep(self.live)
        stacked = [m for m in self.live if is_stackable(m.fit)]
        self._stacks = make_stacks(stacked, self.workers.count)
        self._plain = [member for member in self.live if member not in stacked]

    def _judge(self, members: list[Member], epoch_end: bool) -> None:
        dev = self._share(dev_scores, [member.candidate() for member in members])
        ended = []
        for member, scores in zip(members, dev, strict=True):
            snapshot = Snapshot(self.step, scores, member.weights())
            endings = member.stopping.judge(snapshot, epoch_end=epoch_end)
            if epoch_end and member.stopping.bad_epochs:
                member.halve_rate()
            # A budget may run out in the epoch in which the fit without one stalls.
            for stop in dict.fromkeys(end.stop for end in endings.values()):
                alike = {budget: end for budget, end in endings.items() if end.stop == stop}
                ended.append((member, alike, next(iter(alike.values()))))

        chosen = [member.candidate(end.best) for member, _, end in ended if end.best]
        tested = iter(self._share(final_scores, chosen) if len(self.data.views.stage.test) else [])
        for member, budgets, end in ended:
            outcome = Outcome(end.stop, steps=end.steps, curve=end.curve)
            if best := end.best:  # whatever its test loss is, since that must decide nothing
                weights, test = best.weights if self.keep_weights else {}, next(tested, [None])[-1]
                steps, mix = (end.steps, best.step), layer_weights(member.fit, best.weights)
                outcome = Outcome(end.stop, weights, best.dev, test, *steps, end.curve, mix)
            self.outcomes.update({member.fits[budget].key: outcome for budget in budgets})
        if self.watcher:
            self.watcher(self.step, {m.fit: s for m, s in zip(members, dev, strict=True)})

    def _share(
        self,
        score: Callable[[Sequence[Candidate], Views], list[Scored]],
        candidates: list[Candidate],
    ) -> list[Scored]:
        shares = split_evenly(candidates, self.workers.count)
        scored = self.workers.map(lambda share: score(share, self.data.views), shares)
        return [scores for share in scored for scores in share]

    def state(self) -> dict[str, Any]:
        members = {member.fit.key: member.state() for member in self.live}
        return {"step": self.step, "outcomes": self.outcomes, "members": members}

    def restore(self, state: dict[str, Any]) -> None:
        self.step = self.data.first_step = state["step"]
        self.outcomes = state["outcomes"]
        saved = [member for member in self.live if member.fit.key in state["members"]]
        for member in saved:
            member.restore(state["members"][member.fit.key])
        self._keep(saved)


def make_stacks(members: Sequence[Member], workers: int) -> list[AnyStack]:
    """Stack built-in members of one shape, largest stack first so that workers finish together."""
    if not members:
        return []
    view = members[0].view
    suited = view.targets.is_cpu and type(view.objective) in OBJECTIVES
    stacks: Sequence[AnyStack]
    if suited and (kernel := library.kernel()):
        stacks = compiled_stacks(members, workers, kernel)
    else:
        stacks = torch_stacks(members, workers)
    return sorted(stacks, key=lambda stack: -len(stack.members))
