"""Several jobs taken together: which are needed, and what they would do."""

from collections.abc import Sequence

from probing.engine.execute import Plan, pending, representations


def distinct(plans: Sequence[Plan]) -> list[int]:
    """The numbers of the plans that ask for a fit that no earlier plan does."""
    seen: set[object] = set()
    kept = []
    for number, plan in enumerate(plans):
        wanted = {(plan.root, plan.keep_probes, fit.key) for fit in plan.fits}
        if not wanted <= seen:
            kept.append(number)
        seen |= wanted
    return kept


def outline(plans: Sequence[Plan]) -> str:
    fits = {fit.key for plan in plans for fit in plan.fits}
    todo = {fit.key for plan in plans for fit in pending(plan, plan.fits)}
    files = {
        (representation, *plan.source.disk(representation))
        for plan in plans
        for representation in representations(plan.fits)
    }
    total = sum(size for _, _, size, _ in files)
    missing = sum(size for _, _, size, cached in files if not cached)
    return (
        f"Jobs: {len(plans):,}\n"
        f"Fits: {len(fits):,} ({len(fits) - len(todo):,} finished, {len(todo):,} to train)\n"
        f"Feature cache: {total / 1e6:,.0f} MB ({missing / 1e6:,.0f} MB still to extract)"
    )
