"""The steps that `scan`, `scan_pairs` and `locate` share, from their models to a `Scan`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field

from probing.api.predictions import predictions_table, transfer_predictions, worst_examples
from probing.api.scan_result import Scan, ScanRecord, SiteRecord
from probing.corpus.dataset import Dataset
from probing.devices import Device
from probing.engine import values
from probing.engine.execute import Plan, execute
from probing.engine.question import DRAWS_A_SEED, Question, Site, procedure_of
from probing.engine.scanner import Scanner
from probing.engine.sources import Source
from probing.engine.sources.texts import TextSource
from probing.engine.values import Several
from probing.errors import InputError
from probing.files import expand_home
from probing.findings import analyse
from probing.findings.scans import PROBED
from probing.training.options import TrainerOptions
from probing.training.trained import TrainedProbe

if TYPE_CHECKING:  # imports scikit-learn
    from probing.api.encoder import Encoder


class SharedSettings(BaseModel):
    """The options that all three check alike."""

    C: Several[values.Strength] | None
    folds: values.Folds | None
    shuffles: Annotated[values.Whole, Field(ge=19, le=100_000)]  # fewer could not give p <= 0.05
    steering_controls: Annotated[values.Whole, Field(ge=0, le=DRAWS_A_SEED)]
    seed: values.Seed


def store_for(encoders: Sequence["Encoder"], cache: str | Path | None) -> Path | None:
    """Return the folder that keeps results. A loaded model can change unseen, and so gets none."""
    loaded = any(not isinstance(each.model, str | Path) for each in encoders)
    return None if cache is None or loaded else expand_home(cache)


def encoders_of(model: Any, reading: dict[str, Any], cache: Any, device: Device) -> list["Encoder"]:
    if model is None and not reading:
        return []
    from probing.api.encoder import changed_options, compared_encoders

    if model is not None:
        return compared_encoders(model, reading | {"cache": cache, "device": device})
    if changed := changed_options(reading):
        raise InputError(f"{', '.join(changed)}: only for texts and a model, not for vectors")
    return []


def answer_of(
    question: Question, dataset: Dataset, index: Any, settings: SharedSettings,
    options: TrainerOptions, root: Path | None,
) -> Scan:  # fmt: skip
    """Answer one question. `index` names the caller's rows, and `root` keeps the results."""
    scanner = Scanner(question, options, root, settings.steering_controls)
    results = execute(Plan(question.sites[0].source, question.fits, options, root, scanner=scanner))
    probe, best = scanner.probe, scanner.best_site
    probe.classes = dataset.rows.classes
    ready_for_texts(probe, best.source)

    def keys_at(site: Site) -> dict[str, str]:
        kinds = question.kinds.items()
        return {kind: fit.key for kind, sites in kinds for fit, at in sites.items() if at is site}

    def pooling_of(site: Site) -> str | None:
        return site.representation.pooling if question.data.contrast and site.model else None

    key = question.answer.key
    record = ScanRecord(
        {kind: procedure_of(fits).key for kind, fits in question.kinds.items()} | {PROBED: key},
        [
            SiteRecord(at.model, at.key, keys_at(at), pooling_of(at))
            for at in question.kinds[PROBED].values()
        ],
    )
    findings = analyse(
        results,
        mistakes={key: worst_examples(scanner, dataset, index)},
        predictions={key: predictions_table(scanner, dataset, index)}
        | dict(transfer_predictions(scanner, dataset)),
    )
    scan = Scan(findings, record, probe)
    probe.p_value, row = scan.p_value, findings.main
    probe.explained_by = tuple(map(row.rival_title, row.explained_by))
    return scan


def ready_for_texts(probe: TrainedProbe, source: Source) -> None:
    """Let a probe read new texts on the devices, and with the consent, that its source had."""
    if isinstance(source, TextSource):
        spec = source.encoder
        probe.trust_remote_code, probe.reader_device = spec.trust_remote_code, spec.device
        probe.reader_options = spec.model_dump(include={"device_map", "batch_size"})
