"""One case from its files to its results: the function that threads and Dask workers both run."""

from dataclasses import dataclass, replace
from pathlib import Path
from threading import BoundedSemaphore, Lock
from time import monotonic
from traceback import extract_tb

from petseg.cohort.corrections import corrected, gather_clicks, without
from petseg.cohort.job import Job
from petseg.cohort.method import Method
from petseg.cohort.publishing import Outline, publish
from petseg.cohort.result import CLICKS, MASK, Origin, Result
from petseg.exits import advice_on
from petseg.io.masks import read_mask
from petseg.progress import Progress, silent
from petseg.segmentation import Segmenter
from petseg.study import Clicks, Study

STAGES = 3


@dataclass(frozen=True)
class Failure:
    message: str


def failure_of(error: Exception, *, is_dicom: bool) -> Failure:
    if advice := advice_on(error):
        return Failure(advice)
    # A library's own message may quote a header, and so the patient.
    detail = "" if is_dicom and not isinstance(error, ImportError) else f": {error}"
    place = "".join(
        f" in {Path(at.filename).name}, line {at.lineno}" for at in extract_tb(error.__traceback__, -1)
    )
    return Failure(f"This case stopped on an unexpected {type(error).__name__}{place}{detail}")


class Pipeline:
    """Each stage holds one case at a time, so with three threads reading, inference and writing overlap.

    `progress` hears of the windows, and may raise to stop the work. A time budget counts from `started`,
    or else covers each case's own reading and inference.
    """

    def __init__(self, method: Method, progress: Progress = silent, started: float | None = None) -> None:
        self._method, self._progress, self._started = method, progress, started
        self._segmenter: Segmenter | None = None
        self._room = BoundedSemaphore(STAGES)
        self._loading, self._reading, self._segmenting, self._writing = Lock(), Lock(), Lock(), Lock()

    def load_model(self) -> Segmenter:
        with self._loading:
            self._segmenter = self._segmenter or self._method.segmenter()
            return self._segmenter

    def process(self, job: Job) -> Result | Failure:
        try:
            with self._room:
                return self._process(job)
        except Exception as error:
            return failure_of(error, is_dicom=job.case.is_dicom)

    def _process(self, job: Job) -> Result:
        with self._reading:
            self._progress(0, 1)
            began = monotonic()
            origin = job.origin()
            job.refuse_other_images(origin)
            study = _load(job)
            outline = _from_folder(job, origin, study)
            reading_s = monotonic() - began
        outline = outline or self._segment(study, reading_s)
        with self._writing:
            return publish(job, origin, outline)

    def _segment(self, study: Study, reading_s: float) -> Outline:
        with self._segmenting:
            found = self.load_model().run(study, self._progress, self._started or monotonic() - reading_s)
        settings = self._method.settings
        asked = {"window": settings.window and settings.window[::-1], "time_budget_s": settings.time_budget_s}
        record = found.record | {key: value for key, value in asked.items() if value}
        return Outline(study, found.mask, record, found.ct_mask)


def _load(job: Job) -> Study:
    study = job.case.load()
    stored = [path] if (path := job.folder / CLICKS).exists() else []
    return replace(study, clicks=gather_clicks([*stored, *job.new_clicks], study.pet.grid))


def _from_folder(job: Job, origin: Origin, study: Study) -> Outline | None:
    """The mask in the folder with any further clicks applied; None if the model has to run."""
    if not job.mask_holds(origin):
        return None
    applied = job.previous.clicks if job.previous else Clicks()
    further = without(study.clicks, applied)
    withdrawn = without(without(applied, study.clicks), Clicks(further.background, further.tumor))
    if not job.is_edited and (withdrawn or (further and job.method.takes_clicks)):
        return None
    mask = read_mask(job.folder / MASK, study.pet)
    if job.is_edited:
        # An edit may have undone an earlier click, which the user now makes again.
        further = gather_clicks([further, *job.new_clicks], study.pet.grid)
    if further:
        study, mask = corrected(study, mask, further)
    record = job.previous.made_by if job.previous else {}
    return Outline(study, mask, record, is_reused=True, is_changed=bool(further))
