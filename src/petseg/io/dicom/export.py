"""A mask as DICOM SEG and RTSTRUCT that reference the series that it lies on."""

import re
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from petseg import __version__
from petseg.grid import Array, bounding_box
from petseg.io.dicom.header import Header, refusing_damage
from petseg.io.dicom.polygons import outlines
from petseg.io.dicom.series import MANUFACTURER
from petseg.io.dicom.stack import Slice, Stack
from petseg.io.outputs import atomically, refuse_overwriting
from petseg.volume import Volume

LABEL = "Tumour"
_RED = (255, 64, 64)
_ALTERED_STRUCTURE = Code("49755003", "SCT", "Morphologically Altered Structure")
_NEOPLASM = Code("108369006", "SCT", "Neoplasm")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # retired, but what planning systems expect
_MAY_BE_EMPTY = ("PatientName", "PatientID", "AccessionNumber", "StudyID", "SliceThickness")
_EMPTY_UNLESS_LIKE = {
    "PatientSex": "[MFO]",
    "PatientBirthDate": r"\d{4}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])",
    "StudyDate": r"\d{4}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])",
    "StudyTime": r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?",
}


def write_dicom(mask: Volume, stack: Stack, seg: Path, rtstruct: Path, algorithm: str) -> None:
    """All lesions make one segment and one region."""
    for output in (seg, rtstruct):
        refuse_overwriting(output, (Path(one.header.path) for one in stack.slices))
    scan = Volume(np.broadcast_to(np.uint8(0), stack.grid.shape), stack.grid, stack.name)
    marked = mask.aligned_to(scan).array != 0
    name = re.sub(r"[^ -\[\]-~]", "_", algorithm)[:64]  # what any character set can hold
    with refusing_damage(stack.slices[0].header.path):
        _mend(stack)
        datasets = _segmentation(marked, stack, name), _structure_set(marked, stack, name)
    for dataset, path in zip(datasets, (seg, rtstruct), strict=True):
        with atomically(path) as draft:
            dataset.save_as(draft, enforce_file_format=True)


def _mend(stack: Stack) -> None:
    """Anonymisers drop or spoil attributes that the standard, and so highdicom, insists on."""
    first = stack.slices[0].header
    frame = first.text("FrameOfReferenceUID") or uid.generate_uid()
    study = first.text("StudyInstanceUID") or uid.generate_uid()
    for header in (Header(one.header.path, (one.header.dataset,)) for one in stack.slices):
        header.dataset.FrameOfReferenceUID, header.dataset.StudyInstanceUID = frame, study
        header.dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        if "ImageOrientationPatient" in header.dataset:
            header.dataset["ImageOrientationPatient"] = first.dataset["ImageOrientationPatient"]
    for keyword in _MAY_BE_EMPTY:
        first.dataset.setdefault(keyword, "")
    for keyword, pattern in _EMPTY_UNLESS_LIKE.items():
        if not re.fullmatch(pattern, first.text(keyword)):
            first.dataset.pop(keyword, None)
            setattr(first.dataset, keyword, "")


def _new_series(number: int) -> dict[str, Any]:
    return {
        "series_instance_uid": uid.generate_uid(prefix=None),
        "series_number": number,
        "sop_instance_uid": uid.generate_uid(prefix=None),
        "instance_number": 1,
        "manufacturer": MANUFACTURER,
        "manufacturer_model_name": MANUFACTURER,
        "software_versions": __version__,
        "device_serial_number": "1",
        "series_description": "petseg lesions, for research only",
    }


def _segmentation(marked: Array, stack: Stack, algorithm: str) -> Dataset:
    if stack.slices[0].frame is None:
        # The first and last slices stay though empty, so that the file shows how far the scan reaches.
        kept = sorted({0, len(marked) - 1, *np.flatnonzero(marked.any(axis=(1, 2))).tolist()})
        sources = [stack.slices[index].header.dataset for index in kept]
    else:
        kept = sorted(range(len(marked)), key=lambda index: stack.slices[index].frame or 0)
        sources = [stack.slices[0].header.dataset]
    segment = hd.seg.SegmentDescription(
        segment_number=1,
        segment_label=LABEL,
        segmented_property_category=_ALTERED_STRUCTURE,
        segmented_property_type=_NEOPLASM,
        algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            algorithm, _ARTIFICIAL_INTELLIGENCE, __version__
        ),
        display_color=hd.color.CIELabColor.from_rgb(*_RED),
    )
    dataset = hd.seg.Segmentation(
        sources,
        marked[kept],
        hd.seg.SegmentationTypeValues.BINARY,
        [segment],
        omit_empty_frames=False,
        content_label="LESIONS",
        **_new_series(900),
    )
    # highdicom takes frames that happen to lie evenly for a whole volume, and their distance for its spacing.
    dataset.pop("DimensionOrganizationType", None)
    measures = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SliceThickness = measures.SpacingBetweenSlices = round(stack.grid.spacing_mm[0], 8)
    return dataset


def _structure_set(marked: Array, stack: Stack, algorithm: str) -> Dataset:
    source = stack.slices[0].header.dataset
    frame = source.FrameOfReferenceUID
    dataset = hd.SOPClass(
        study_instance_uid=source.StudyInstanceUID,
        sop_class_uid=uid.RTStructureSetStorage,
        modality="RTSTRUCT",
        transfer_syntax_uid=uid.ImplicitVRLittleEndian,  # the explicit ones cap a contour at 64 kB
        specific_character_set=source.get("SpecificCharacterSet"),
        **_new_series(901),
    )
    dataset.copy_patient_and_study_information(source)
    series = _item(
        SeriesInstanceUID=source.SeriesInstanceUID, ContourImageSequence=list(map(_reference, stack.slices))
    )
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=source.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    region = _item(
        ROINumber=1,
        ReferencedFrameOfReferenceUID=frame,
        ROIName=LABEL,
        ROIGenerationAlgorithm="AUTOMATIC",
        ROIGenerationDescription=algorithm,
    )
    drawing = _item(ReferencedROINumber=1, ROIDisplayColor=list(_RED))
    if contours := _contours(marked, stack):
        drawing.ContourSequence = contours
    observation = _item(
        ObservationNumber=1, ReferencedROINumber=1, RTROIInterpretedType="GTV", ROIInterpreter=""
    )
    dataset.update(
        _item(
            OperatorsName="",
            FrameOfReferenceUID=frame,
            PositionReferenceIndicator="",
            StructureSetLabel=MANUFACTURER,
            StructureSetDate=dataset.InstanceCreationDate,
            StructureSetTime=dataset.InstanceCreationTime,
            ReferencedFrameOfReferenceSequence=[
                _item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
            ],
            StructureSetROISequence=[region],
            ROIContourSequence=[drawing],
            RTROIObservationsSequence=[observation],
            ApprovalStatus="UNAPPROVED",
        )
    )
    return dataset


def _contours(marked: Array, stack: Stack) -> list[Dataset]:
    contours = []
    for index, one in enumerate(stack.slices):
        if (box := bounding_box(marked[index : index + 1])) is None:
            continue
        # From the slice's own position, which planning systems match to a hundredth of a millimetre.
        origin_mm, corner = one.header.numbers("ImagePositionPatient"), (box[1].start, box[2].start)
        for polygon in outlines(marked[index][box[1:]]):
            points_mm = (polygon + corner) @ stack.grid.steps_mm[1:] + origin_mm
            contour = _item(
                ContourImageSequence=[_reference(one)],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(polygon),
                ContourData=points_mm.round(4).ravel().tolist(),
            )
            contours.append(contour)
    return contours


def _reference(one: Slice) -> Dataset:
    source = one.header.dataset
    reference = _item(
        ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID
    )
    if one.frame is not None:
        reference.ReferencedFrameNumber = one.frame + 1
    return reference


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    item.update(attributes)
    return item
