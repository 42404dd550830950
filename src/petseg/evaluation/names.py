"""What cases and their masks are called."""

import re
import unicodedata
from collections.abc import Iterable

# The mask in a folder that holds one case, the most telling name first.
PREDICTION_NAMES = ("prediction", "pred", "mask", "segmentation", "seg", "rtstruct")
TRUTH_NAMES = ("truth", "ground_truth", "gt", "label", "seg", "segmentation", "rtstruct", "mask")
MASK_NAME = "|".join(sorted({*PREDICTION_NAMES, *TRUTH_NAMES}))
_MAX_NAMES_LISTED = 50


def plain(name: str) -> str:
    """The name with one letter case and one separator."""
    return re.sub(r"[\s./\\_-]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def case_key(name: str) -> str:
    """What a prediction must share with its truth. Endings such as _seg and nnU-Net's _0000 do not count."""
    return re.sub(f"(_({MASK_NAME}|0000))+$", "", plain(name))


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = len(names) - _MAX_NAMES_LISTED
    return ", ".join(names[:_MAX_NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")
