"""`petseg segment`: one scan to a mask."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from petseg.cli.terminal import progress_bar
from petseg.errors import InputError
from petseg.inference.settings import Settings

# Starting Python is computation, so the processor time until here is how old the process was.
_START_UP_S = time.process_time()


def segment(
    *,
    pet: Annotated[Path, Option(help="A PET image in SUV.")],
    ct: Annotated[Path | None, Option(help="Its CT, on any grid.")] = None,
    output: Annotated[Path, Option("--output", "-o", help="The mask file.")],
    model: Annotated[str, Option(help="A model's name or folder, or an nnU-Net results folder.")] = "petseg",
    exact: Annotated[bool, Option("--exact", help="Run every window, fold and mirror.")] = False,
    step: Annotated[float | None, Option(help="Distance between windows, as a share of their size.")] = None,
    window: Annotated[str | None, Option(metavar="X,Y,Z", help="Window size in the model's voxels.")] = None,
    mirror: Annotated[bool | None, Option("--mirror/--no-mirror", help="Average over mirror images.")] = None,
    folds: Annotated[str | None, Option(metavar="0,1,...", help="The folds to average.")] = None,
    device: Annotated[str, Option(help="auto, cpu, torch-cpu, cuda or cuda:N.")] = "auto",
    time_budget: Annotated[float | None, Option(metavar="SECONDS", help="Time allowed for a scan.")] = None,
    refine: Annotated[str | None, Option(metavar="METHOD", help="Outline each lesion again.")] = None,
    around: Annotated[str | None, Option(metavar="MODEL", help="Run only around its lesions.")] = None,
    clicks: Annotated[Path | None, Option(help="A JSON file of tumour and background clicks.")] = None,
) -> None:
    """Find and outline the lesions in a scan."""
    started = time.monotonic() - _START_UP_S
    from petseg.io.images import check_image_output, image_stem, write_image
    from petseg.io.loading import load
    from petseg.io.outputs import refuse_overwriting
    from petseg.segmentation import Segmenter

    chosen_folds = None if folds is None else tuple(folds.replace(",", " ").split())
    settings = Settings(exact, step, _window(window), mirror, chosen_folds, device, time_budget)
    check_image_output(output)
    refuse_overwriting(output, [pet, ct, clicks])
    with progress_bar("Segmenting") as progress:
        segmenter = Segmenter(model, settings, refine=refine, around=around)
        ct_output = output.with_name(output.name.replace(image_stem(output), f"{image_stem(output)}_ct", 1))
        if segmenter.model.card.ct_head:
            refuse_overwriting(ct_output, [pet, ct, clicks])
        found = segmenter.run(load(pet, ct, clicks), progress, started)
    if found.ct_mask:
        write_image(found.ct_mask, ct_output)
    write_image(found.mask, output)


def _window(text: str | None) -> tuple[int, int, int] | None:
    if text is None:
        return None
    try:
        sides = [int(side) for side in text.lower().replace("x", ",").split(",")]
        x, y, z = sides * 3 if len(sides) == 1 else sides
    except ValueError:
        raise InputError(f"--window {text} is no size. Give one whole number, or three as X,Y,Z.") from None
    return z, y, x
