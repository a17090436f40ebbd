"""Reading the vectors of many sites, with as few loads of a model and passes as will do."""

from collections.abc import Sequence

from probing.encoders.cache import one_pass
from probing.engine.question import Site
from probing.engine.sources.texts import TextSource
from probing.grouping import group_by

_MOST_AT_ONCE = 300  # tables in one pass: each has two open files, and a process may have 1,024


def read_sites(sites: Sequence[Site], device: str) -> None:
    """Read the vectors of these sites, with each model loaded once for all of its own."""
    for of_model in group_by(sites, _network_of).values():
        first, by_source, _kept_loaded = of_model[0], group_by(of_model, lambda s: s.source), None
        if isinstance(first.source, TextSource) and len(by_source) > 1:
            from probing.encoders.transformer.opening import keep_open  # slow to import

            _kept_loaded = keep_open(first.source.encoder, first.representation, device)
        for source, own in by_source.items():
            layers = (each for at in own for each in at.representation.mix or [at.representation])
            for some in group_by(dict.fromkeys(layers), one_pass).values():
                for start in range(0, len(some), _MOST_AT_ONCE):
                    source.load(some[start : start + _MOST_AT_ONCE], device)


def _network_of(site: Site) -> object:
    return site.model, site.representation.untrained_seed
