"""Small DICOM series, written with pydicom."""

import math
from copy import deepcopy

import numpy as np
from pydicom import DataElement, Dataset, FileMetaDataset, uid

from petseg.io.cases import only_case
from petseg.io.given import Given

HALF_LIFE_S, DOSE_BQ, WEIGHT_G = 6586.2, 368.08e6, 70e3
SHAPE, SPACING_MM = (6, 9, 11), (3.0, 4.0, 5.0)
SUV = np.resize([0.2, 1.0, 4.0, 1.0, 2.0], SHAPE) + np.arange(SHAPE[0])[:, None, None] / 10
HU = np.resize([-1000, 40, 300, -90], SHAPE)
TRACER_KEYS = ("Radionuclide", "Radiopharmaceutical")
PIXEL_KEYS = ("Rows", "Columns", "Bits", "HighBit", "PixelRepresentation", "Samples", "Photometric")


def activity(uptake_s=3600, half_life_s=HALF_LIFE_S):
    """The Bq/ml that an SUV of 1 has."""
    return DOSE_BQ / WEIGHT_G * math.exp(-math.log(2) * uptake_s / half_life_s)


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def named_uid(*names):
    return uid.generate_uid(entropy_srcs=list(map(str, names)))


def pet_slices(per_suv=None, **changes):
    """Slices that hold `SUV` times `per_suv`. A tuple gives each slice its own value; None removes a tag."""
    values = SUV * np.reshape(activity() if per_suv is None else per_suv, (-1, 1, 1))
    slopes = np.array([float(f"{peak / 30_000:.8g}") for peak in values.max(axis=(1, 2))])
    usual = {
        "Modality": "PT",
        "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
        "SeriesDescription": "PET WB",
        "SeriesType": ["WHOLE BODY", "IMAGE"],
        "CorrectedImage": ["ATTN", "DECY"],
        "Units": "BQML",
        "DecayCorrection": "START",
        "FrameReferenceTime": 150_000,
        "ActualFrameDuration": 300_000,
        "RadionuclideTotalDose": DOSE_BQ,
        "RadionuclideHalfLife": HALF_LIFE_S,
        "RadiopharmaceuticalStartTime": "100000",
        "RadiopharmaceuticalStartDateTime": "20250101100000",
        "RescaleSlope": tuple(slopes),
        "RescaleIntercept": 0,
    }
    return _slices(np.round(values / slopes[:, None, None]), usual | changes)


def ct_slices(**changes):
    usual = {
        "Modality": "CT",
        "SOPClassUID": uid.CTImageStorage,
        "SeriesDescription": "CT WB",
        "SeriesNumber": 2,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    return _slices(HU + 1024, usual | changes)


def _slices(stored, attributes):
    patient = attributes.get("PatientID", "ID4711")
    study = attributes.get("StudyInstanceUID", named_uid(patient))
    usual = {
        "PatientName": "Zyxwvutsky",
        "PatientID": patient,
        "PatientBirthDate": "19511224",
        "PatientSex": "M",
        "PatientWeight": 70,
        "PatientSize": 1.75,
        "AccessionNumber": "ACC0815",
        "StudyID": "1",
        "StudyDate": "20250101",
        "StudyTime": "105500",
        "ReferringPhysicianName": "",
        "StudyInstanceUID": study,
        "FrameOfReferenceUID": named_uid(study, "frame"),
        "SeriesNumber": 1,
        "Manufacturer": "SIEMENS",
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "SeriesDate": "20250101",
        "SeriesTime": "110000",
        "AcquisitionDate": "20250101",
        "AcquisitionTime": "110000",
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "ImagePositionPatient": tuple([-20, -10, index * SPACING_MM[0]] for index in range(len(stored))),
        "PixelSpacing": list(SPACING_MM[1:]),
        "SliceThickness": 5,
    } | attributes
    series = named_uid(study, usual["Modality"], usual["SeriesNumber"], usual["SeriesDescription"])
    return [_slice(plane, index, {"SeriesInstanceUID": series} | usual) for index, plane in enumerate(stored)]


def _slice(plane, index, attributes):
    dataset, tracer = Dataset(), Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(plane.astype(np.int16), "MONOCHROME2", 16)
    dataset.SOPInstanceUID = named_uid(attributes["SeriesInstanceUID"], index)
    for key, values in attributes.items():
        value = values[index] if isinstance(values, tuple) else values
        if key.startswith("x"):  # a private tag, such as x00711022
            dataset.add(DataElement(int(key[1:], 16), "LO", value))
        elif value is not None:
            setattr(tracer if key.startswith(TRACER_KEYS) else dataset, key, value)
    if tracer:
        dataset.RadiopharmaceuticalInformationSequence = [tracer]
    return dataset


def enhanced(slices, unit="Bq/ml", frame_times=None, **changes):
    """The slices as one Enhanced PET file, with its frames from the top down."""
    first = slices[0]
    kept = ("Patient", "Study", "Series", "Accession", "Referring", "FrameOf", "Modality", "Manufacturer")
    dataset = Dataset()
    for element in first:
        if element.keyword.startswith((*kept, *TRACER_KEYS, *PIXEL_KEYS, "ImageType", "SOPInstanceUID")):
            dataset.add(deepcopy(element))
    dataset.file_meta = deepcopy(first.file_meta)
    dataset.SOPClassUID, dataset.NumberOfFrames = uid.EnhancedPETImageStorage, len(slices)
    dataset.RadiopharmaceuticalInformationSequence[0].RadionuclideTotalDose = DOSE_BQ / 1e6
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing, SliceThickness=5)],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=0, RescaleType="US")],
        )
    ]
    frames = [_frame(one, unit, times) for one, times in zip(slices, frame_times or [{}] * 6, strict=True)]
    dataset.PerFrameFunctionalGroupsSequence = frames[::-1]
    dataset.PixelData = b"".join(one.PixelData for one in slices[::-1])
    dataset.update({"DecayCorrected": "YES", "DecayCorrectionDateTime": "20250101110000"} | changes)
    return [dataset]


def _frame(one, unit, times):
    mapping = item(
        RealWorldValueSlope=float(one.RescaleSlope),
        RealWorldValueIntercept=0.0,
        MeasurementUnitsCodeSequence=[item(LongCodeValue=unit) if len(unit) > 16 else item(CodeValue=unit)],
    )
    return item(
        PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
        RealWorldValueMappingSequence=[mapping],
        FrameContentSequence=[item(**times)],
    )


def save(folder, *series):
    """Under names that have no extension and say nothing of the order."""
    folder.mkdir(parents=True, exist_ok=True)
    for dataset in (dataset for slices in series for dataset in slices):
        dataset.save_as(folder / f"IM{dataset.SOPInstanceUID[-12:]}", enforce_file_format=True)
    return folder


def loaded(folder, *series, **given):
    return only_case(save(folder, *series), Given(**given)).load()
