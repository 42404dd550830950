"""A mask as DICOM SEG and RTSTRUCT that reference the series that it lies on."""
