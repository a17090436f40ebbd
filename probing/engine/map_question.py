"""What `locate` asks: which tables to map, and by which fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from probing.core.maps import By, Place, Table
from probing.core.solvers import SOLVERS
from probing.core.spec import POSITION, Fit, Part, Probe, Representation, digest
from probing.encoders.description import describe, site_size
from probing.encoders.encoder_spec import HEADS, NEURONS, RESIDUAL, EncoderSpec, TextEncoderSpec
from probing.encoders.reading import parts_of
from probing.encoders.transformer.model_files import locate
from probing.engine.question import BASELINES, Question, Site
from probing.engine.sources.parts import PartSource
from probing.errors import InputError
from probing.grouping import group_by

MAPS = 1  # raise it when a map's scores or test change, so that no stored one is taken for a new
_USUAL_POSITIONS = 8


@dataclass(frozen=True, eq=False)
class Band:
    """A table of vectors in a map: one layer's, perhaps at one position or step of training."""

    site: Site
    size: int  # the columns of each of its sites
    column: int | str | None = None  # that position or step

    @property
    def count(self) -> int:
        return self.site.representation.width // self.size


@dataclass(frozen=True, eq=False)
class MapQuestion:
    """A label, and the tables to seek it in. `scan` has the probe, the baselines and confounds."""

    by: By
    bands: Sequence[Band]
    scan: Question
    top: int | None = None  # how many sites the probe reads, if not as many as suffice
    classes: tuple[Any, ...] = ()  # as the caller has them, for the probe to answer in

    def __post_init__(self) -> None:
        if self.scan.erasure:
            raise InputError("a map takes no erase; to allow for a confound, use beyond")
        if self.by == "head" and len({band.size for band in self.bands}) > 1:
            raise InputError("a map needs heads of one size; map the layers of each size alone")
        for each in self.scan.beyond:
            if not each.whole:
                raise InputError(f"beyond[{each.name!r}] has too many classes or columns for a map")
        if not self.scan.grid.probes or any(
            SOLVERS[p.solver].stepped for p in self.scan.grid.probes
        ):
            raise InputError("a map needs a linear probe: logistic, ridge or means")
        self.scan.fits_at(self.bands[0].site, None)  # refuses a probe that does not suit

    @cached_property
    def band_fits(self) -> list[Fit]:
        """The fit of each band. Two names for one checkpoint share theirs."""
        scan, confounds = self.scan, sorted(each.digest for each in self.scan.beyond)
        return [
            Fit(
                scan.data, band.site.representation, Probe(0, solver="ridge"), max_steps=None,
                seed=0, task="map", standardize=True, shuffles=scan.shuffles,
                rivals=digest([MAPS, band.size, confounds]),
            )
            for band in self.bands
        ]  # fmt: skip

    @cached_property
    def tables(self) -> tuple[Table, ...]:
        def plain(layer: object) -> int | str | None:
            return layer if layer is None or type(layer) is int else str(layer)

        pairs = zip(self.band_fits, self.bands, strict=True)
        return tuple(Table(fit.key, plain(band.site.key), band.column) for fit, band in pairs)

    @cached_property
    def answer(self) -> Fit:
        """The fit that chooses among all sites."""
        scan, named = self.scan, [(each.layer, each.column) for each in self.tables]
        zeros = [site.representation.revision for site in scan.embeddings]
        given = [
            BASELINES,
            self.by,
            named,
            self.top,
            scan.seed,
            zeros,
            [c.name for c in scan.beyond],
        ]
        (first, *_), keys = scan.fits_at(self.bands[0].site, None), (t.key for t in self.tables)
        return replace(first, task="locate", among=tuple(keys), rivals=digest(given))

    @property
    def fits(self) -> tuple[Fit, ...]:
        return (*dict.fromkeys(self.band_fits), self.answer)

    def site_of(self, places: Sequence[Place]) -> Site:
        """Return the site whose vector is those of these places, side by side."""
        first = self.bands[places[0][0]]
        source = PartSource(first.site.source)
        if len(places) == first.count == 1:
            return replace(first.site, source=source)
        by_band = group_by(sorted(places), lambda place: self.bands[place[0]])
        parts = (
            Part(b.site.representation, b.size, tuple(at for _, at in own))
            for b, own in by_band.items()
        )
        vectors = Representation.of_parts(tuple(parts))
        return replace(first.site, representation=vectors, source=source)


def site_for(by: By, given: str) -> str:
    """Return the site of a model that a map reads. Any module's outputs can be its neurons."""
    if by == "head" and given not in (RESIDUAL, HEADS):
        raise InputError(f'by="head" reads the heads, so leave out site={given}')
    return {"head": HEADS, "neuron": NEURONS}.get(by, given) if given == RESIDUAL else given


def model_bands(
    by: By, sites: Sequence[Site], spec: EncoderSpec, texts: Sequence[str] | None,
    positions: Sequence[int] | None,
) -> list[Band]:  # fmt: skip
    """Return the tables of one model's layers, which for positions must be of whole `texts`."""
    if by != "position":
        if parts_of(sites[0].representation.pooling) > 1:
            raise InputError("a map needs one value of each neuron, so not pooling=ends")
        return [Band(s, site_size(spec, s.representation) if by == "head" else 1) for s in sites]
    if texts is None or spec.pooling or not isinstance(spec, TextEncoderSpec):
        raise InputError("a map of positions reads single tokens of whole texts, with no pooling")
    from probing.encoders.transformer.opening import tokenizer_of  # slow to import

    if positions is None:
        tokenizer, starts = tokenizer_of(locate(spec)), [text[:1000] for text in texts]
        tokens = tokenizer(starts, add_special_tokens=False, verbose=False)["input_ids"]
        positions = range(-max(1, min(_USUAL_POSITIONS, *map(len, tokens))), 0)
    # As for the mean, a decoder gets a start token, so that no position is its first.
    layers = describe(
        spec.model_copy(update={"pooling": "mean"}), [s.representation.layer or 0 for s in sites]
    )
    return [
        Band(
            replace(site, representation=replace(read, pooling=POSITION, position=at)),
            read.width,
            at,
        )
        for site, read in zip(sites, layers, strict=True)
        for at in sorted(set(positions), key=lambda at: (at < 0, at))
    ]
