"""`petseg segment`: one scan to a mask, or a folder of scans to masks, measures and reports."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from petseg.cli.given import SetOption, SetTableOption, cases_in
from petseg.cli.numbers import voxel_from, window_from
from petseg.cli.terminal import progress_bar
from petseg.errors import InputError

if TYPE_CHECKING:
    from petseg.cohort.method import Method
    from petseg.cohort.run import Summary
    from petseg.study import Clicks

SOME_CASES_FAILED = 1
# Starting Python is computation, so the processor time until here is how old the process was.
_START_UP_S = time.process_time()


def segment(
    folder: Annotated[Path | None, Argument(help="A case or a cohort, as DICOM or image files.")] = None,
    *,
    output: Annotated[Path, Option("--output", "-o", help="The mask file, or the folder for results.")],
    pet: Annotated[Path | None, Option(help="A PET image in SUV, in place of a folder.")] = None,
    ct: Annotated[Path | None, Option(help="Its CT, on any grid.")] = None,
    model: Annotated[str, Option(help="A model's name or folder, or an nnU-Net results folder.")] = "petseg",
    exact: Annotated[bool, Option("--exact", help="Run every window, fold and mirror.")] = False,
    step: Annotated[float | None, Option(help="Distance between windows, as a share of their size.")] = None,
    window: Annotated[str | None, Option(metavar="N|ZxYxX", help="Window, in the model's voxels.")] = None,
    mirror: Annotated[bool | None, Option("--mirror/--no-mirror", help="Average over mirror images.")] = None,
    folds: Annotated[str | None, Option(metavar="0,1,...", help="The folds to average.")] = None,
    device: Annotated[str, Option(help="auto, cpu, torch-cpu, cuda or cuda:N.")] = "auto",
    time_budget: Annotated[float | None, Option(metavar="SECONDS", help="Time allowed for a scan.")] = None,
    refine: Annotated[str | None, Option(metavar="METHOD", help="Redraw each lesion, as by suv4.")] = None,
    around: Annotated[str | None, Option(metavar="MODEL", help="Run only around that one's lesions.")] = None,
    clicks: Annotated[Path | None, Option(help="A JSON file of tumour and background clicks.")] = None,
    add: Annotated[list[str] | None, Option(metavar="X,Y,Z", help="Add the lesion at a PET voxel.")] = None,
    remove: Annotated[list[str] | None, Option(metavar="X,Y,Z", help="Remove the lesion there.")] = None,
    case: Annotated[list[str] | None, Option(metavar="NAME", help="Work only on this case.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    pairs: SetOption = None,
    table: SetTableOption = None,
) -> None:
    """Find and outline lesions: --pet gives a mask, a folder gives masks, measures and reports."""
    started = time.monotonic() - _START_UP_S
    from petseg.cohort.method import Method
    from petseg.inference.settings import Settings
    from petseg.study import Clicks

    chosen_folds = None if folds is None else tuple(folds.replace(",", " ").split())
    settings = Settings(
        exact, step, window_from(window) if window else None, mirror, chosen_folds, device, time_budget
    )
    method = Method(model, settings, refine, around)
    typed = Clicks(*(tuple(map(voxel_from, voxels or ())) for voxels in (add, remove)))
    all_clicks = tuple(source for source in (clicks, typed) if source)
    if pet and not folder:
        if case or scheduler or pairs or table:
            raise InputError("--case, --scheduler, --set and --set-table need a folder in place of --pet.")
        _segment_scan(pet, ct, output, method, all_clicks, started)
    elif folder and not (pet or ct):
        from petseg.cohort.run import segment_cases

        _check_folder(folder, output, table)
        with progress_bar("Segmenting") as progress:
            # A cluster's workers have other working folders.
            cases = cases_in(folder.absolute() if scheduler else folder, pairs, table, skip=output)
            summary = segment_cases(
                cases,
                output,
                method,
                only=case or (),
                clicks=all_clicks,
                scheduler=scheduler,
                progress=progress,
                started=started,
            )
        _tell(summary, output)
    else:
        raise InputError("Give either a folder of scans, or one scan as --pet FILE with its --ct FILE.")


def _segment_scan(
    pet: Path,
    ct: Path | None,
    output: Path,
    method: "Method",
    clicks: "tuple[Path | Clicks, ...]",
    started: float,
) -> None:
    from concurrent.futures import ThreadPoolExecutor
    from dataclasses import replace

    from petseg.io.images import check_image_output, image_stem, write_image
    from petseg.io.loading import load, refuse_overwriting_scan

    check_image_output(output)
    refuse_overwriting_scan(output, pet, ct)
    method.check()
    ct_output = output.with_name(f"{image_stem(output)}_ct{output.name.removeprefix(image_stem(output))}")
    with progress_bar("Segmenting") as progress, ThreadPoolExecutor(1) as reader:
        coming = reader.submit(load, pet, ct)
        segmenter, study = method.segmenter(), coming.result()
        if clicks:
            from petseg.cohort.corrections import gather_clicks

            study = replace(study, clicks=gather_clicks(clicks, study.pet.grid))
        if segmenter.model.card.ct_head:
            refuse_overwriting_scan(ct_output, pet, ct)
        found = segmenter.run(study, progress, started)
    if found.ct_mask:
        write_image(found.ct_mask, ct_output)
    write_image(found.mask, output)


def _check_folder(folder: Path, output: Path, table: Path | None) -> None:
    from petseg.cohort.overview import OWN_FILES
    from petseg.io.outputs import refuse_overwriting

    if folder.is_file():
        raise InputError(f"{folder} is a file. Give it as --pet {folder}, or give the folder of the scans.")
    for written in (output, *(output / name for name in OWN_FILES)):
        refuse_overwriting(written, [folder, table])


def _tell(summary: "Summary", output: Path) -> None:
    from petseg.cohort.overview import PAGE, TABLE
    from petseg.reporting.files import REPORT

    results = {name: entry.result for name, entry in summary.entries.items() if entry.result}
    for name, result in results.items():
        if name in summary.redone or result.edited or len(results) == 1:
            totals, corrections = result.totals, result.made_by.get("corrections")
            note = f" ({corrections})" if corrections else ""
            print(f"{name}: TMTV {totals['tmtv_ml']:.1f} ml, lesions {totals['lesion_count']}{note}")
    failed = {name: entry.error for name, entry in summary.entries.items() if not entry.result}
    for name, error in failed.items():
        print(f"petseg: {name} failed. {error}", file=sys.stderr)
    page = output / next(iter(results)) / REPORT if len(summary.entries) == 1 else output / PAGE
    print(
        f"{len(summary.redone)} done, {len(results) - len(summary.redone)} up to date, {len(failed)} failed."
    )
    print(f"See {page} and {output / TABLE}")
    if failed:
        raise Exit(SOME_CASES_FAILED)
