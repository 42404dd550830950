"""MetaImage and NRRD through SimpleITK."""

import re
from errno import EIO
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from petseg.errors import InputError
from petseg.exits import is_out_of_memory
from petseg.grid import Array, Grid
from petseg.io.headers import check_placement, check_size, damaged
from petseg.volume import Volume

_LONGEST_HEADER_BYTES = 1 << 20


class ItkFile:
    def __init__(self, path: Path, suffix: str) -> None:
        self._path, self._reader = path, sitk.ImageFileReader()
        # MetaIO prints its own complaints before it fails, so it is not shown a file that is cut short.
        header = b"" if suffix == ".nrrd" else _meta_header(path)
        self._reader.SetFileName(_itk_name(path))
        self._reader.SetImageIO("MetaImageIO" if header else "NrrdImageIO")
        try:
            self._reader.ReadImageInformation()
        except RuntimeError:
            raise damaged(path) from None
        check_size(path, self._reader.GetSize(), self._reader.GetNumberOfComponents())
        if header.rstrip().upper().endswith(b"LOCAL") and path.stat().st_size < self._meta_bytes(header):
            raise damaged(path)
        self.grid = Grid.from_sitk(self._reader)
        check_placement(path, self.grid.steps_mm, np.array(self.grid.origin_mm))

    def read(self) -> Array:
        try:
            return sitk.GetArrayFromImage(self._reader.Execute()).reshape(self.grid.shape)
        except RuntimeError as error:
            raise (MemoryError() if is_out_of_memory(error) else damaged(self._path)) from None

    def _meta_bytes(self, header: bytes) -> int:
        if re.search(rb"^CompressedData\s*=\s*[Tt1]", header, re.MULTILINE):
            stated = re.search(rb"^CompressedDataSize\s*=\s*(\d+)", header, re.MULTILINE)
            return len(header) + (int(stated[1]) if stated else 1)
        voxel = sitk.Image([1, 1, 1], self._reader.GetPixelID())
        return len(header) + prod(self._reader.GetSize()) * voxel.GetSizeOfPixelComponent()


def _meta_header(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER_BYTES)
    if last_line := re.search(rb"^ElementDataFile\s*=.*\n?", start, re.MULTILINE):
        return start[: last_line.end()]
    raise damaged(path)


def _itk_name(path: Path) -> str:
    try:
        return str(path).encode().decode()
    except UnicodeError:  # SimpleITK would abort the process
        raise InputError(f"ITK cannot open {str(path)!a}, which is not UTF-8. Rename it.") from None


def write_itk(volume: Volume, path: Path, suffix: str) -> None:
    plain = path.with_name(f"image{suffix}")  # ITK knows its suffixes in lower case only
    image, name = volume.to_sitk(), _itk_name(plain)
    try:
        sitk.WriteImage(image, name, useCompression=True, compressionLevel=1)
        # ITK says nothing when a disk fills. A MetaImage's header states its length, and NRRD's does not.
        written = ItkFile(plain, suffix)
        if suffix == ".nrrd":
            written.read()
    except (RuntimeError, InputError) as error:
        if is_out_of_memory(error):
            raise
        raise OSError(EIO, "It could not be written whole", str(path)) from None
    plain.rename(path)
