"""A mask as an RT structure set with one region."""

from collections.abc import Iterator

import highdicom as hd
from pydicom import Dataset, uid

from petseg.grid import Array, bounding_box
from petseg.io.dicom.export.source import LABEL, RED, Algorithm, new_series, source_image
from petseg.io.dicom.polygons import outlines
from petseg.io.dicom.series import MANUFACTURER
from petseg.io.dicom.stack import Slice, Stack

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # retired, but what planning systems expect


def structure_set(marked: Array, stack: Stack, algorithm: Algorithm) -> Dataset:
    source = source_image(stack, 0)
    dataset = hd.SOPClass(
        study_instance_uid=source.StudyInstanceUID,
        sop_class_uid=uid.RTStructureSetStorage,
        modality="RTSTRUCT",
        transfer_syntax_uid=uid.ImplicitVRLittleEndian,  # the explicit ones cap a contour at 64 kB
        specific_character_set=source.get("SpecificCharacterSet"),
        **new_series(901),
    )
    dataset.copy_patient_and_study_information(source)
    region = _item(
        ROINumber=1,
        ReferencedFrameOfReferenceUID=source.FrameOfReferenceUID,
        ROIName=LABEL,
        ROIGenerationAlgorithm=algorithm.kind,
        ROIGenerationDescription=algorithm.name,
    )
    drawing = _item(ReferencedROINumber=1, ROIDisplayColor=list(RED))
    if contours := list(_contours(marked, stack)):
        drawing.ContourSequence = contours
    observation = _item(
        ObservationNumber=1, ReferencedROINumber=1, RTROIInterpretedType="GTV", ROIInterpreter=""
    )
    dataset.update(
        _item(
            OperatorsName="",
            FrameOfReferenceUID=source.FrameOfReferenceUID,
            PositionReferenceIndicator="",
            StructureSetLabel=MANUFACTURER,
            StructureSetDate=dataset.InstanceCreationDate,
            StructureSetTime=dataset.InstanceCreationTime,
            ReferencedFrameOfReferenceSequence=[_frame_of_reference(source, stack)],
            StructureSetROISequence=[region],
            ROIContourSequence=[drawing],
            RTROIObservationsSequence=[observation],
            ApprovalStatus="UNAPPROVED",
        )
    )
    return dataset


def _frame_of_reference(source: Dataset, stack: Stack) -> Dataset:
    images = list(map(_reference, stack.slices))
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=source.StudyInstanceUID,
        RTReferencedSeriesSequence=[
            _item(SeriesInstanceUID=source.SeriesInstanceUID, ContourImageSequence=images)
        ],
    )
    return _item(FrameOfReferenceUID=source.FrameOfReferenceUID, RTReferencedStudySequence=[study])


def _contours(marked: Array, stack: Stack) -> Iterator[Dataset]:
    for index, one in enumerate(stack.slices):
        if (box := bounding_box(marked[index : index + 1])) is None:
            continue
        # From the slice's own position, which planning systems match to a hundredth of a millimetre.
        origin_mm, corner = one.header.numbers("ImagePositionPatient"), (box[1].start, box[2].start)
        images = [_reference(one)]
        for polygon in outlines(marked[index][box[1:]]):
            points_mm = (polygon + corner) @ stack.grid.steps_mm[1:] + origin_mm
            yield _item(
                ContourImageSequence=images,
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(polygon),
                ContourData=points_mm.round(4).ravel().tolist(),
            )


def _reference(one: Slice) -> Dataset:
    reference = _item(
        ReferencedSOPClassUID=one.header.text("SOPClassUID"),
        ReferencedSOPInstanceUID=one.header.text("SOPInstanceUID"),
    )
    if one.frame is not None:
        reference.ReferencedFrameNumber = one.frame + 1
    return reference


def _item(**attributes: object) -> Dataset:
    item = Dataset()
    for keyword, value in attributes.items():
        setattr(item, keyword, value)
    return item
