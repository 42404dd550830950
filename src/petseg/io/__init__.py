"""Files in and out: images, DICOM, tables, and the cases in a folder."""
