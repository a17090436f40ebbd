"""What a scan asks: which sites to probe, by which fits, and what to set the answer against."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from probing.core.examples import Ints, Labels
from probing.core.permutation import SHUFFLES
from probing.core.solvers import SOLVERS
from probing.core.spec import Data, Erasure, Fit, Representation, digest, plain
from probing.corpus.cells import cells, is_missing
from probing.corpus.confounds import Confound
from probing.encoders.transformer.loaded import LoadedModel
from probing.encoders.transformer.model_files import locate
from probing.encoders.vectors import Held
from probing.engine.grid import Grid
from probing.engine.sources import Source
from probing.engine.sources.parts import PartSource
from probing.engine.sources.texts import TextSource
from probing.errors import InputError
from probing.findings.erasures import RANDOM, UNTOUCHED
from probing.findings.scans import PROBED, UNTRAINED
from probing.grouping import group_by

BASELINES = 1  # raise it when a baseline is added or changed, so that no stored scan lacks it
TRANSFER = 1  # likewise, when what is kept of a transfer set changes
MOST_VALUES = 200  # of a column by which scores are broken down
DRAWS_A_SEED = 1000  # each seed has its own run of shuffles and random erasures


@dataclass(frozen=True, eq=False)
class Site:
    """A place where vectors are read: a layer or module of a model, or one of a caller's arrays."""

    model: str | None  # None for arrays
    key: Hashable  # what the caller calls it; None for a lone array
    representation: Representation
    source: Source

    @property
    def reader(self) -> str | LoadedModel | None:
        """The model by which a probe of texts reads new ones: its hub name, full path or itself."""
        source = self.source.source if isinstance(self.source, PartSource) else self.source
        if not isinstance(source, TextSource):
            return None
        read = self.representation
        model = locate(source.encoder, read.revision, read.base_revision or None)
        return model if isinstance(model, LoadedModel) else model.source


@dataclass(frozen=True, eq=False)
class TransferSet:
    """Other labelled rows, on which the best probe is scored."""

    name: str
    classes: tuple[str, ...]  # the probe's, and then any that it never saw
    labels: Labels
    groups: Ints
    rows: Ints  # those of the caller's that have a label
    texts: Sequence[str] | None
    facts: Mapping[str, float]
    digest: str
    # From a site and the examples trained on, to its vectors and the share that was trained on.
    read: Callable[[Site, Ints], tuple[Held, float]]
    items: Ints | None = None  # each row's pair or question, if it has such


@dataclass(frozen=True, eq=False)
class Question:
    """A label, with all that a scan does with it. It can list its fits without training any."""

    data: Data
    sites: Sequence[Site]
    grid: Grid
    shuffles: int = SHUFFLES
    seed: int = 0
    erasure: Erasure | None = None
    embeddings: Sequence[Site] = ()  # each model's layer 0, as a baseline
    untrained: Sequence[Site] = ()
    texts: Sequence[str] | None = None  # of each example
    parts: Sequence[str] | None = None  # each example's data set, if several were joined
    transfer: Sequence[TransferSet] = ()
    beyond: Sequence[Confound] = ()
    picks: Sequence[Site] = ()  # if a map has chosen already: each round's site, and the final one
    answers: Sequence[Site] = ()  # where each model's own answer is read
    breakdowns: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each example's value

    def __post_init__(self) -> None:
        if self.beyond and any(SOLVERS[probe.solver].stepped for probe in self.grid.probes):
            raise InputError("beyond needs a linear probe: logistic, ridge or means")
        if self.beyond and self.grid.probes[0].windows:
            raise InputError("beyond needs one vector a text, so leave out tokens=")

    def fits_at(self, site: Site, erasure: Erasure | None) -> list[Fit]:
        """Return a site's validated fits. The strengths of a solved probe make one fit."""
        grid = replace(self.grid, tasks=["probing"], erasure=None, seeds=self.grid.seeds[:1])
        fits = grid.fits(self.data, [replace(site.representation, erased=erasure)])
        alike = group_by(fits, Fit.without_strength)
        return [
            replace(fit, probe=replace(fit.probe, path=path), shuffles=self.shuffles)
            for fit, own in alike.items()
            for path in [tuple(filter(None, (each.probe.strength for each in own)))]
        ]

    @cached_property
    def kinds(self) -> dict[str, dict[Fit, Site]]:
        """The validated fits of each kind of vectors, with their sites."""
        wanted = {PROBED: (self.sites, self.erasure), UNTRAINED: (self.untrained, self.erasure)}
        if self.erasure:
            at_random = replace(self.erasure, seed=self.seed * DRAWS_A_SEED)
            wanted |= {UNTOUCHED: (self.sites, None), RANDOM: (self.sites, at_random)}
        return {
            kind: {fit: site for site in sites for fit in self.fits_at(site, erasure)}
            for kind, (sites, erasure) in wanted.items()
            if sites
        }

    @cached_property
    def procedures(self) -> dict[Fit, dict[Fit, Site]]:
        """The choices that are scored as a whole: within each model and pooling, and among all.

        The last is the `answer`.
        """
        found = {}
        for kind, sites in self.kinds.items():
            by_model = group_by(sites.items(), lambda p: (p[1].model, p[1].representation.pooling))
            for members in (*map(dict, by_model.values()), sites):
                if (kind, members) != (PROBED, sites):
                    found[procedure_of(members)] = members
        return found | {self.answer: self.kinds[PROBED]}

    @cached_property
    def answer(self) -> Fit:
        """The procedure that chooses among all sites, and is given the baselines."""
        others = [site.representation.revision for site in (*self.embeddings, *self.untrained)]
        transfer = [(each.name, each.digest, TRANSFER) for each in self.transfer]
        beyond = [(each.name, each.digest) for each in self.beyond]
        given: list[object] = [self.seed, len(self.untrained), others, transfer, self.parts, beyond]
        if self.answers or self.breakdowns:
            given += [
                [plain(site.representation.keyed()) for site in self.answers],
                [*self.breakdowns.items()],
            ]
        rivals = digest([BASELINES, *given])
        return replace(procedure_of(self.kinds[PROBED]), rivals=rivals)

    @property
    def fits(self) -> tuple[Fit, ...]:
        return (*(fit for sites in self.kinds.values() for fit in sites), *self.procedures)


def breakdowns_of(given: Any, rows: int) -> dict[str, list[str]]:
    """Return the columns of `scores_by` under their names, with each row's value as text."""
    if given is None:
        return {}
    named = (
        given
        if isinstance(given, Mapping) or hasattr(given, "columns")
        else {getattr(given, "name", None) or "value": given}
    )
    found = {}
    for name, column in named.items():
        values = cells(f"scores_by[{name!r}]", column, rows)
        shown = ("(none)" if each is None or is_missing(each) else str(each) for each in values)
        found[str(name)] = [each.encode(errors="replace").decode() for each in shown]
        if (count := len({*found[str(name)]})) > MOST_VALUES:
            raise InputError(
                f"scores_by[{name!r}] has {count:,} different values, and the limit is "
                f"{MOST_VALUES}. Put them into bins, or group .predictions yourself"
            )
    return found


def procedure_of(fits: Mapping[Fit, Site]) -> Fit:
    """Return the fit that chooses among these."""
    return replace(next(iter(fits)), among=tuple(fit.key for fit in fits))


def candidates(fit: Fit) -> list[Fit]:
    """Return the plain fits from which a validated one chooses: each strength and window."""
    path: Sequence[float | None] = fit.probe.path or [None]
    windows: list[tuple[int, ...]] = [(each,) for each in fit.probe.windows] or [()]
    probes = (replace(fit.probe, path=(), strength=s, windows=w) for s in path for w in windows)
    return [replace(fit, probe=probe, shuffles=0) for probe in probes]
