"""The grid of fits that Python and the command line both ask for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from probing.core.objectives import OBJECTIVES
from probing.core.solvers import SOLVERS, is_stepped
from probing.core.spec import Data, Erasure, Fit, Optimizer, Probe, Representation
from probing.core.tasks import TASKS, TRIPLE, counterpart
from probing.engine.values import check_job_size
from probing.errors import InputError
from probing.training.packing import check_size

LEAST_GAIN = 1e-6  # nats of dev loss


@dataclass(frozen=True)
class Grid:
    """Every combination of these settings. Solved probes ignore those from `optimizers` on."""

    probes: Sequence[Probe]
    tasks: Sequence[str] = TRIPLE
    controls: Sequence[str] = ("token",)
    task_seeds: Sequence[int] = (0,)
    standardize: bool = True
    erasure: Erasure | None = None  # adds the vectors without these labels, and without random ones
    optimizers: Sequence[Optimizer] = (Optimizer(),)
    seeds: Sequence[int] = (Fit.seed,)
    max_steps: Sequence[int | None] = (Fit.max_steps,)
    patience: int = Fit.patience
    least_gain: float = LEAST_GAIN  # for the fits that have no step budget
    batch_size: int = Fit.batch_size

    @property
    def needs_baseline(self) -> bool:
        return any(TASKS[task].needs_baseline for task in self.tasks)

    def fits(
        self,
        data: Data,
        representations: Sequence[Representation],
        baseline: Representation | None = None,
    ) -> tuple[Fit, ...]:
        """Return the distinct fits that the tasks need for each probing fit."""
        # Listing takes seconds near the limit. One way of training shows what each other one adds.
        one = replace(self, optimizers=self.optimizers[:1], seeds=[0], max_steps=[None])
        ways = len(self.optimizers) * len(self.seeds) * len(self.max_steps)
        count = 0
        for fit in one._distinct(data, representations, baseline):
            count += ways if is_stepped(fit) else 1
            check_job_size(count)
        return tuple(self._distinct(data, representations, baseline))

    def _distinct(
        self, data: Data, representations: Sequence[Representation], baseline: Representation | None
    ) -> Iterator[Fit]:
        seen = set()
        erasures: list[Erasure | None] = [None]
        if self.erasure:
            erasures += [self.erasure, replace(self.erasure, seed=self.task_seeds[0])]
        for vectors, erased, probe in product(representations, erasures, self.probes):
            representation = replace(vectors, erased=erased) if erased else vectors
            for fit in self._probing(Fit(data, representation, probe)):
                for task, unit, seed in product(self.tasks, self.controls, self.task_seeds):
                    other = counterpart(fit, task, unit=unit, task_seed=seed, baseline=baseline)
                    if other not in seen:
                        seen.add(other)
                        yield other

    def _probing(self, fit: Fit) -> Iterator[Fit]:
        _check(fit)
        # A depth is read as a vector's squared length, and centring would move the root off 0.
        keeps_origin = self.standardize and fit.data.objective == "tree_depth"
        fit = replace(fit, standardize=self.standardize, centred=not keeps_origin)
        if not is_stepped(fit):
            yield replace(fit, max_steps=None, seed=0)
            return
        fit = replace(fit, patience=self.patience, batch_size=self.batch_size)
        for optimizer, seed, steps in product(self.optimizers, self.seeds, self.max_steps):
            gain = self.least_gain if steps is None else 0.0
            yield replace(fit, optimizer=optimizer, seed=seed, max_steps=steps, least_gain=gain)


def optimizers(base: Optimizer, rates: Sequence[float], decays: Sequence[float]) -> list[Optimizer]:
    check_job_size(len(rates) * len(decays))
    return [replace(base, lr=rate, weight_decay=decay) for decay in decays for rate in rates]


def solved_probes(name: str, strengths: Sequence[float] | None) -> list[Probe]:
    """Return a probe for each strength; by default, for those of the solver's own path."""
    path: Sequence[float | None] = [*map(float, strengths or SOLVERS[name].path)]
    return [Probe(layers=0, solver=name, strength=strength) for strength in path or [None]]


def named_probes(
    names: Sequence[str], strengths: Mapping[str, Sequence[float] | None], shapes: Sequence[Probe]
) -> list[Probe]:
    """Return the probes that a call names. `strengths` has its C and alpha, `shapes` its MLPs."""
    for key, values in strengths.items():
        if values and all(SOLVERS[name].strength != key for name in names):
            owner = next(name for name, solver in SOLVERS.items() if solver.strength == key)
            raise InputError(f'{key}= belongs to probe="{owner}", but the probe is {names[0]}')
    probes: list[Probe] = []
    for name in names:
        solver = SOLVERS[name]
        if solver.stepped:
            probes += [replace(shape, solver=name) for shape in shapes]
        else:
            probes += solved_probes(name, strengths.get(solver.strength or ""))
    return probes


def _check(fit: Fit) -> None:
    name, objective = fit.probe.solver, fit.data.objective
    if not SOLVERS[name].serves(objective):
        suited = " or ".join(other for other, each in SOLVERS.items() if each.serves(objective))
        if OBJECTIVES[objective].of_sentences:
            raise InputError(f"target={objective} needs probe={suited}, not {name}")
        only = next(other for other in OBJECTIVES if SOLVERS[name].serves(other))
        if OBJECTIVES[only].of_sentences:
            raise InputError(
                f"the probe {name} is for trees: use train.py on a treebank, with target={only}"
            )
        raise InputError(
            f"the probe {name} is for {only}, but these labels are read as {objective}. Use the "
            f'probe {suited}; or set objective="{only}" (for train.py, target.objective={only})'
        )
    vectors = fit.representation
    if fit.probe.windows and SOLVERS[name].stepped:
        raise InputError(f"tokens= needs the probe logistic or means, not {name}")
    if (SOLVERS[name].pools or bool(fit.probe.windows)) != vectors.by_token:
        raise InputError(
            f"the probe {name} needs one vector a row; choose another pooling"
            if vectors.by_token
            else f"the probe {name} reads tokens, so it needs texts and a model, not vectors"
        )
    if vectors.mix and not SOLVERS[name].stepped:
        raise InputError(f"a mix of layers is learnt by steps, so it needs probe=mlp, not {name}")
    if vectors.erased and (vectors.mix or vectors.by_token):
        raise InputError("erasure needs one layer and a fixed pooling")
    check_size(fit)
