"""The cohort's tables and its page."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from petseg.cohort.result import Result
from petseg.io.outputs import write_text
from petseg.io.tables import write_table
from petseg.reporting.files import LESIONS
from petseg.reporting.measures import Measures, Row, lesion_columns
from petseg.reporting.pages import render

TABLE = "cohort.csv"
PAGE = "cohort.html"
FAILURES = ".failures.json"
_MESSAGES = TypeAdapter(dict[str, str])
OWN_FILES = (TABLE, PAGE, LESIONS)


@dataclass(frozen=True)
class Entry:
    status: Literal["ok", "failed", "waiting", "earlier"]
    """`earlier` is a result in the folder whose case is not in this run's input."""
    result: Result | None = None
    error: str = ""

    def row(self, case: str) -> Row:
        row = {"case": case, "status": self.status, "error": self.error}
        if self.result is None:
            return row
        return (
            row | self.result.totals | {key: self.result.made_by.get(key) for key in ("corrections", "model")}
        )


@dataclass
class Overview:
    folder: Path
    entries: dict[str, Entry] = field(default_factory=dict)

    def write(self) -> None:
        entries = sorted(self.entries.items())
        rows = [entry.row(case) for case, entry in entries]
        results = [(case, entry.result) for case, entry in entries if entry.result]
        lesions = [{"case": case} | lesion for case, result in results for lesion in result.lesions]
        volumes_ml = [row["tmtv_ml"] for row in rows if "tmtv_ml" in row]
        page = render("cohort.html", rows=rows, median_tmtv_ml=median(volumes_ml) if volumes_ml else None)
        columns = ["case", "status", *Measures(()).totals(), "corrections", "model", "error"]
        # Not read back from the table, which users open and save in spreadsheets.
        failures = {case: entry.error for case, entry in entries if entry.error}
        write_text(self.folder / FAILURES, _MESSAGES.dump_json(failures).decode())
        write_table(self.folder / TABLE, rows, columns)
        write_table(self.folder / LESIONS, lesions, ["case", *lesion_columns()])
        write_text(self.folder / PAGE, page)

    def earlier_failures(self) -> dict[str, str]:
        try:
            return _MESSAGES.validate_json((self.folder / FAILURES).read_bytes())
        except (FileNotFoundError, ValidationError):
            return {}
