"""DICOM in and out: series, SUV, SEG and RTSTRUCT."""

from pathlib import Path

# Old files have no preamble, and open with an element of group 2 or 8.
_BARE_STARTS = (b"\x02\x00", b"\x08\x00")


def is_dicom(path: Path) -> bool:
    """By the first bytes, since DICOM files have any name. It spares other work the import of pydicom."""
    if not path.is_file():
        return False
    try:
        with path.open("rb", buffering=0) as file:
            start = file.read(132)
    except OSError:
        return False
    return start[128:] == b"DICM" or start[:2] in _BARE_STARTS
