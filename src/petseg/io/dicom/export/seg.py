"""A mask as a binary DICOM segmentation with one segment."""

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code

from petseg import __version__
from petseg.grid import Array
from petseg.io.dicom.export.source import LABEL, RED, Algorithm, new_series, source_image
from petseg.io.dicom.stack import Stack

_ALTERED_STRUCTURE = Code("49755003", "SCT", "Morphologically Altered Structure")
_NEOPLASM = Code("108369006", "SCT", "Neoplasm")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")


def segmentation(marked: Array, stack: Stack, algorithm: Algorithm) -> Dataset:
    if stack.slices[0].frame is None:
        # The first and last slices stay though empty, so that the file shows how far the scan reaches.
        kept = sorted({0, len(marked) - 1, *np.flatnonzero(marked.any(axis=(1, 2))).tolist()})
        sources = [source_image(stack, index) for index in kept]
    else:
        kept = sorted(range(len(marked)), key=lambda index: stack.slices[index].frame or 0)
        sources = [source_image(stack, 0)]
    dataset = hd.seg.Segmentation(
        sources,
        marked[kept],
        hd.seg.SegmentationTypeValues.BINARY,
        [_segment(algorithm)],
        omit_empty_frames=False,
        content_label="LESIONS",
        **new_series(900),
    )
    # highdicom takes frames that happen to lie evenly for a whole volume, and their distance for its spacing.
    dataset.pop("DimensionOrganizationType", None)
    measures = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.SliceThickness = measures.SpacingBetweenSlices = round(stack.grid.spacing_mm[0], 8)
    return dataset


def _segment(algorithm: Algorithm) -> hd.seg.SegmentDescription:
    return hd.seg.SegmentDescription(
        segment_number=1,
        segment_label=LABEL,
        segmented_property_category=_ALTERED_STRUCTURE,
        segmented_property_type=_NEOPLASM,
        algorithm_type=algorithm.kind,
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            algorithm.name, _ARTIFICIAL_INTELLIGENCE, __version__
        ),
        display_color=hd.color.CIELabColor.from_rgb(*RED),
    )
