import shutil
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from interaction.interaction_support import ball, study_of

REPOSITORY = Path(__file__).parents[2]
AUTOMATIC_MASK = "images/automated-petct-lesion-segmentation/4f.ct.mha"
INTERACTIVE_MASK = "images/tumor-lesion-segmentation/4f.ct.mha"
HOT, FAINT = (14, 14, 12), (40, 30, 26)


def lay_out(folder, pet=None, ct=None, clicks=None):
    """As the platform does: MetaImages with unrelated names."""
    if pet is None:
        pet = scan(10 * ball(HOT, 15) + 3.5 * ball(FAINT, 12))
    if ct is None:
        ct = sitk.GetImageFromArray(np.where(ball((28, 24, 20), 70), 40, -1000).astype(np.int16))
        ct.CopyInformation(pet)
    shutil.rmtree(folder, ignore_errors=True)
    for name, image in {"images/pet/9c.mha": pet, "images/ct/4f.ct.mha": ct}.items():
        (folder / name).parent.mkdir(parents=True)
        sitk.WriteImage(image, folder / name)
    (folder / "inputs.json").write_text('[{"socket": {"slug": "pet-image", "relative_path": "images/pet"}}]')
    if clicks is not None:
        (folder / "lesion-clicks.json").write_text(clicks)
    return folder


def scan(uptake):
    image = study_of(uptake).pet.to_sitk()
    image.SetDirection((1, 0, 0, 0, -1, 0, 0, 0, 1))
    image.SetOrigin((-80.5, 211.25, -900))
    return image


def click(point, name="tumor"):
    return f'{{"type": "Multiple points", "points": [{{"point": {list(point)}, "name": "{name}"}}]}}'


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
