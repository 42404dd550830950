"""What is left to do for one case, judged from its inputs and its folder of results."""

from dataclasses import dataclass
from pathlib import Path

from petseg.cohort.digests import content_digest, digest, file_digest, stamp
from petseg.cohort.method import Method
from petseg.cohort.result import CLICKS, MASK, RESULT, Origin, Result, read_result
from petseg.errors import InputError
from petseg.io.cases import Case
from petseg.study import Clicks


@dataclass(frozen=True)
class Job:
    case: Case
    folder: Path
    method: Method
    new_clicks: tuple[Path | Clicks, ...]
    previous: Result | None
    mask_digest: str | None
    """Of the mask that lay in the folder when the job was planned."""

    @property
    def is_edited(self) -> bool:
        """A mask that petseg cannot vouch for is someone's work."""
        if self.mask_digest is None:
            return False
        return self.previous is None or self.previous.edited or self.previous.mask_digest != self.mask_digest

    def origin(self) -> Origin:
        """Reads the images only if they were touched since the last run."""
        files, before = self.case.files, self.previous.origin if self.previous else None
        now = stamp(files)
        return Origin(
            place=digest(self.case.source.folder.resolve()),
            stamp=now,
            images=before.images if before and before.stamp == now else content_digest(files),
            given=digest(self.case.given.model_dump_json(exclude_none=True)),
            method=self.method.digest,
        )

    def mask_holds(self, origin: Origin) -> bool:
        """Whether the mask in the folder stands, clicks aside."""
        return self.is_edited or (
            self.mask_digest is not None
            and self._same_input(origin)
            and self.previous is not None
            and self.previous.origin.method == origin.method
        )

    def finished_result(self) -> Result | None:
        """The last run's result, if nothing that went into it has changed."""
        result = self.previous
        if result is None or self.new_clicks or result.case != self.case.name:
            return None
        if (self.mask_digest, file_digest(self.folder / CLICKS)) != (
            result.mask_digest,
            result.clicks_digest,
        ):
            return None
        origin = self.origin()
        is_whole = all((self.folder / name).is_file() for name in result.files)
        if not (is_whole and self._same_input(origin) and self.mask_holds(origin)):
            return None
        if (origin.place, origin.stamp) != (result.origin.place, result.origin.stamp):
            result.origin.place, result.origin.stamp = origin.place, origin.stamp
            result.write(self.folder)
        return result

    def refuse_other_images(self, origin: Origin) -> None:
        """A namesake must not replace a result, nor a correction land on another scan."""
        if self.previous is None or self.previous.origin.images == origin.images:
            return
        if self.previous.origin.place != origin.place:
            raise InputError(
                f"{self.folder} holds the result of other images, from another folder. "
                "Choose another output folder, or delete that one."
            )
        if self.is_edited or (self.folder / CLICKS).exists():
            raise InputError(
                f"{self.folder} holds corrections, but the case's images have changed since. Delete {RESULT} "
                "there to keep the corrected mask, or the whole folder to segment the case afresh."
            )

    def planned_again(self) -> "Job":
        return plan(self.case, self.folder.parent, self.method, self.new_clicks)

    def _same_input(self, origin: Origin) -> bool:
        before = self.previous.origin if self.previous else None
        return before is not None and (before.images, before.given) == (origin.images, origin.given)


def plan(case: Case, output: Path, method: Method, new_clicks: tuple[Path | Clicks, ...] = ()) -> Job:
    folder = output / case.name
    return Job(case, folder, method, new_clicks, read_result(folder), file_digest(folder / MASK))
