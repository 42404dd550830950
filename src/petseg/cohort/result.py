"""A case's folder of results, and the record in it of what they were made from."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from petseg.errors import InputError
from petseg.io.outputs import write_text
from petseg.study import Clicks

MASK = "mask.nii.gz"
CT_MASK = "mask_ct.nii.gz"
PET = "pet.nii.gz"
CLICKS = "clicks.json"
THUMBNAIL = "mip.jpg"
RESULT = "result.json"


class Origin(BaseModel):
    """Digests only: paths and header values could name a patient."""

    place: str
    stamp: str
    images: str
    given: str
    method: str


class Result(BaseModel):
    format: Literal[1] = 1
    case: str
    totals: dict[str, int | float | None]
    lesions: list[dict[str, int | float | None]]
    made_by: dict[str, Any]
    edited: bool
    """Someone changed the mask's file. From then on no model replaces it."""
    clicks: Clicks
    files: list[str]
    mask_digest: str | None
    clicks_digest: str | None
    origin: Origin

    def write(self, folder: Path) -> None:
        write_text(folder / RESULT, self.model_dump_json(indent=1) + "\n")


def read_result(folder: Path) -> Result | None:
    path = folder / RESULT
    try:
        return Result.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise InputError(
            f"{path} is damaged, or a newer petseg wrote it. Delete it to keep the mask beside it as it is, "
            "or delete its folder to segment the case afresh."
        ) from None
