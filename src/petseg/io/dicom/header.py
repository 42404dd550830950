"""A DICOM file's values, read without trust: what is absent, empty or malformed is missing."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache

from pydicom import Dataset, dcmread, uid
from pydicom.datadict import dictionary_description, dictionary_VR
from pydicom.tag import BaseTag, Tag

from petseg.errors import InputError

# Their warnings quote header values, patients' names among them.
warnings.filterwarnings("ignore", module=r"(pydicom|highdicom)\b")

Key = str | int
"""A keyword, or the number of a private tag."""

_BINARY = ("US", "UL", "FD", "FL")
_DATE_TIME = re.compile(r"(\d{8})(\d\d)(\d\d)?(\d\d(?:\.\d*)?)?([+-]\d{4})?")
_NO_DATE = "19000101"


@dataclass(frozen=True)
class Header:
    path: str
    layers: tuple[Dataset, ...]
    """Searched in turn: a frame's own attributes, those that the frames share, and last the file's."""

    @property
    def dataset(self) -> Dataset:
        return self.layers[-1]

    def text(self, key: Key) -> str:
        """Straight from the bytes: several times faster than pydicom's values, and the same for any VR."""
        tag, binary = _look_up(key)
        for layer in self.layers:
            if (element := layer.get_item(tag, keep_deferred=True)) is None:
                continue
            if isinstance(element.value, bytes) and not binary:
                return element.value.decode("latin-1").strip(" \0")
            return self._converted(layer, tag)
        return ""

    def prose(self, keyword: str) -> str:
        """Text that people wrote, in the file's character set."""
        layer = next((layer for layer in self.layers if keyword in layer), None)
        return "" if layer is None else self._converted(layer, Tag(keyword))

    def words(self, key: Key) -> list[str]:
        return [word.strip() for word in self.text(key).upper().split("\\") if word]

    def numbers(self, key: Key) -> list[float]:
        try:
            numbers = list(map(float, self.text(key).split("\\")))
        except ValueError:
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def number(self, key: Key) -> float | None:
        numbers = self.numbers(key)
        return numbers[0] if len(numbers) == 1 else None

    def moment(self, key: Key) -> datetime | None:
        """A date-time on the scanner's clock."""
        return _parse_moment(self.text(key), self.text("TimezoneOffsetFromUTC"))

    def moment_from(self, date: str | None, time: str) -> datetime | None:
        """A date and a time. Without a usable date it is on a day that matches no other."""
        clock = self.text(time).replace(":", "")
        day = self.text(date).replace(".", "") if date else ""
        return (_parse_moment(day + clock) if len(day) == 8 else None) or _parse_moment(_NO_DATE + clock)

    def items(self, keyword: str) -> list["Header"]:
        layer = next((layer for layer in self.layers if keyword in layer), None)
        with refusing_damage(self.path):
            sequence = layer[keyword].value if layer is not None and layer[keyword].VR == "SQ" else []
        return [Header(self.path, (item,)) for item in sequence]

    def frames(self) -> list["Header"]:
        """One header for each frame of an enhanced image; none for a classic one."""
        shared = [
            layer for item in self.items("SharedFunctionalGroupsSequence") for layer in item._unfolded()
        ]
        return [
            replace(self, layers=(*item._unfolded(), *shared, *self.layers))
            for item in self.items("PerFrameFunctionalGroupsSequence")
        ]

    def _unfolded(self) -> list[Dataset]:
        with refusing_damage(self.path):
            groups = [group.value[0] for group in self.dataset if group.VR == "SQ" and group.value]
        return [*groups, self.dataset]

    def _converted(self, layer: Dataset, tag: BaseTag) -> str:
        with refusing_damage(self.path):
            element = layer[tag]
            values = element.value if element.VM > 1 else [element.value] * element.VM
            return "\\".join(map(str, values)).strip()


def read_header(path: str, *, pixels: bool = True) -> Header:
    with refusing_damage(path):
        dataset = dcmread(path, stop_before_pixels=not pixels, force=True)
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit, _ = dataset.original_encoding
            syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            dataset.file_meta.TransferSyntaxUID = syntax
    return Header(path, (dataset,))


def tag_name(keyword: str) -> str:
    return f"{dictionary_description(keyword)} {Tag(keyword)}"


@contextmanager
def refusing_damage(path: str) -> Iterator[None]:
    """pydicom meets a damaged file with a dozen kinds of exception, whose texts may quote the header."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise InputError(
            f"{path} is a damaged or incomplete DICOM file ({type(error).__name__}). Copy or export it again."
        ) from None


@cache
def _look_up(key: Key) -> tuple[BaseTag, bool]:
    return Tag(key), isinstance(key, str) and dictionary_VR(key) in _BINARY


def _parse_moment(text: str, local_zone: str = "") -> datetime | None:
    if not (match := _DATE_TIME.fullmatch(text)):
        return None
    day, hour, minute, seconds, zone = match.groups()
    try:
        moment = datetime(int(day[:4]), int(day[4:6]), int(day[6:]), int(hour), int(minute or 0))
        return moment + timedelta(seconds=float(seconds or 0)) + _zone_shift(zone, local_zone)
    except (ValueError, OverflowError):
        return None


def _zone_shift(zone: str | None, local_zone: str) -> timedelta:
    """An offset counts only where the file names its own: other times have none to compare with."""
    if not (zone and re.fullmatch(r"[+-]\d{4}", local_zone)):
        return timedelta()
    return datetime.strptime(zone, "%z") - datetime.strptime(local_zone, "%z")
