"""Reading DICOM as SUV beside SimpleITK's series reader, which is told the series and computes no SUV.

python benchmarks/conversion.py WORK_FOLDER
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import pydicom
import SimpleITK as sitk
from timing import PETSEG, real_scans, run

import petseg

SIMPLEITK = """
import sys, SimpleITK as sitk
sitk.ProcessObject.SetGlobalWarningDisplay(False)
for series in sys.argv[2:]:
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(series))
    if sys.argv[1]:
        sitk.WriteImage(image, sys.argv[1])
"""
LUNG_MM = 135 * 3.27


def whole_body(lung: Path, folder: Path) -> Path:
    """The lung study three times end to end, uncompressed as scanners export it."""
    for file in [] if folder.exists() else [*lung.glob("pet/*"), *lung.glob("ct/*")]:
        dataset = pydicom.dcmread(file)
        dataset.decompress()
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        for copy in range(3):
            dataset.SOPInstanceUID = pydicom.uid.generate_uid()
            dataset.ImagePositionPatient[2] = round(dataset.ImagePositionPatient[2] + LUNG_MM, 2)
            dataset.save_as(folder / file.parent.name / f"{copy}-{file.name}")
    return folder


def compare(folder: Path, names: list[str], work: Path, repeats: int) -> None:
    series = [folder / name for name in names]
    jobs: dict[str, Callable[[], object]] = {
        "their call": lambda: [
            sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(one))) for one in series
        ],
        "our call": lambda: petseg.load(folder),
        "reading script": lambda: run([PETSEG[0], "-c", SIMPLEITK, "", *series]),
        "writing script": lambda: run([PETSEG[0], "-c", SIMPLEITK, work / "theirs.nii.gz", *series]),
        "our command": lambda: run([*PETSEG, "convert", folder, "-o", work / "ours" / folder.name]),
    }
    best = {name: min(_seconds(job) for _ in range(repeats)) for name, job in jobs.items()}
    print(folder.name)
    for ours, theirs in [
        ("our call", "their call"),
        ("our command", "reading script"),
        ("our command", "writing script"),
    ]:
        print(f"  {ours} {best[ours]:.2f} s, {theirs} {best[theirs]:.2f} s: {best[theirs] / best[ours]:.2f}x")


def _seconds(job: Callable[[], object]) -> float:
    started = perf_counter()
    job()
    return perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    dicom, work = real_scans().with_name("dicom"), arguments.work
    work.mkdir(parents=True, exist_ok=True)
    compare(dicom / "sarcoma-001-wholebody", ["image"], work, arguments.repeats)
    compare(dicom / "lung", ["pet", "ct"], work, arguments.repeats)
    compare(whole_body(dicom / "lung", work / "whole-body"), ["pet", "ct"], work, arguments.repeats)
