"""The files that tell of one case's mask."""

from pathlib import Path

from petseg.io.cases import Case
from petseg.io.outputs import write_text
from petseg.io.tables import write_table
from petseg.reporting.measures import lesion_columns
from petseg.reporting.report import Report

REPORT = "report.html"
LESIONS = "lesions.csv"
SEG = "seg.dcm"
RTSTRUCT = "rtstruct.dcm"


def write_findings(folder: Path, report: Report, case: Case | None = None) -> None:
    """The report and the table of lesions; for a DICOM case also the mask as SEG and RTSTRUCT."""
    page = report.html()
    if case and case.is_dicom:
        algorithm = str(report.made_by.get("model", "petseg"))
        automatic = "model" in report.made_by and "corrections" not in report.made_by
        case.write_dicom(report.mask, folder / SEG, folder / RTSTRUCT, algorithm, automatic=automatic)
    write_table(folder / LESIONS, report.measures.table(), lesion_columns())
    write_text(folder / REPORT, page)
