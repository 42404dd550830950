"""Putting a case's results in place, so that a kill at any moment leaves nothing that passes for whole."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from petseg.cohort.corrections import describe
from petseg.cohort.digests import file_digest
from petseg.cohort.job import Job
from petseg.cohort.result import CLICKS, CT_MASK, MASK, PET, RESULT, THUMBNAIL, Origin, Result
from petseg.errors import InputError
from petseg.io.clicks import write_clicks
from petseg.io.images import write_image
from petseg.reporting.files import write_findings
from petseg.reporting.measures import measure
from petseg.reporting.report import Report
from petseg.study import Study
from petseg.volume import Volume

DRAFTS = ".drafts"


@dataclass(frozen=True)
class Outline:
    study: Study
    mask: Volume
    record: Mapping[str, Any]
    ct_mask: Volume | None = None
    is_reused: bool = False
    """The mask comes from the case's folder, not from the model."""
    is_changed: bool = True


def publish(job: Job, origin: Origin, outline: Outline) -> Result:
    with TemporaryDirectory(dir=job.folder.parent / DRAFTS) as workshop:
        draft = Path(workshop, "case")
        result = _write(draft, job, origin, outline)
        if file_digest(job.folder / MASK) != job.mask_digest:
            raise InputError(f"{job.folder / MASK} was changed during the run, and is kept. Run again.")
        if job.folder.exists():
            _move_files(draft, job, result)
        else:
            draft.rename(job.folder)
    return result


def _write(draft: Path, job: Job, origin: Origin, outline: Outline) -> Result:
    study, mask = outline.study, outline.mask
    made_by = {key: value for key, value in outline.record.items() if key != "corrections"}
    if corrections := describe(study.clicks, edited=job.is_edited):
        made_by["corrections"] = corrections
    report = Report(job.case.name, study, mask, measure(study, mask), made_by, in_cohort=True)
    write_findings(draft, report, job.case)
    (draft / THUMBNAIL).write_bytes(report.thumbnail_jpeg())
    if outline.is_changed:
        write_image(mask, draft / MASK)
    if outline.ct_mask:
        write_image(outline.ct_mask, draft / CT_MASK)
    if job.case.is_dicom:
        write_image(study.pet, draft / PET)
    kept = job.previous.files if job.previous and outline.is_reused else []
    files = {MASK, *(path.name for path in draft.iterdir()), *(name for name in kept if name == CT_MASK)}
    if study.clicks:
        write_clicks(draft / CLICKS, study.clicks)
    result = Result(
        case=job.case.name,
        totals=report.measures.totals(),
        lesions=report.measures.table(),
        made_by=made_by,
        edited=job.is_edited,
        clicks=study.clicks,
        files=sorted(name for name in files if (draft / name).exists() or (job.folder / name).exists()),
        mask_digest=file_digest(draft / MASK) or job.mask_digest,
        clicks_digest=file_digest(draft / CLICKS) or file_digest(job.folder / CLICKS),
        origin=origin,
    )
    result.write(draft)
    return result


def _move_files(draft: Path, job: Job, result: Result) -> None:
    """File by file, since the folder may hold the user's own.

    Old files go before new ones come, so the two never mix. A model's mask goes first and comes last: without
    it the case counts as not done. An edited mask never goes, and then it is the record that comes last.
    """
    new = {path.name for path in draft.iterdir()}
    dropped = {CT_MASK} & set(job.previous.files if job.previous else ()) - set(result.files)
    first = [MASK] if MASK in new and not result.edited else []
    others = sorted(new - {CLICKS, MASK, RESULT})
    for name in (*first, *others, *dropped):
        (job.folder / name).unlink(missing_ok=True)
    order = (CLICKS, MASK, *others, RESULT) if result.edited else (CLICKS, *others, RESULT, MASK)
    for name in filter(new.__contains__, order):
        (draft / name).replace(job.folder / name)
