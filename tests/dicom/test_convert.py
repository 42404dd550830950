import gzip
import subprocess
import sys

import numpy as np
import SimpleITK as sitk
from dicom.dicom_support import HU, SUV, ct_slices, pet_slices, save

IDENTIFYING = ("Zyxwvutsky", "ID4711", "19511224", "ACC0815", "20250101", "2025-01-01")


def test_one_study_becomes_two_images_that_identify_no_one(petseg_command, tmp_path):
    outcome = petseg_command(
        "convert", save(tmp_path / "in", pet_slices(), ct_slices()), "-o", tmp_path / "out"
    )
    assert (outcome.code, outcome.err) == (0, "")
    assert "Dose: 368.08 MBq" in outcome.out
    shown = outcome.out
    for name, values in (("pet.nii.gz", SUV), ("ct.nii.gz", HU)):
        image = sitk.ReadImage(tmp_path / "out" / name)
        assert (image.GetOrigin(), image.GetSpacing()) == ((-20, -10, 0), (5, 4, 3))
        np.testing.assert_allclose(sitk.GetArrayFromImage(image), values, rtol=1e-3)
        shown += gzip.decompress((tmp_path / "out" / name).read_bytes()).decode("latin-1")
    assert not [text for text in IDENTIFYING if text in shown]


def test_a_broken_study_stops_no_other_and_a_table_mends_it(petseg_command, tmp_path):
    save(tmp_path / "in" / "a", pet_slices(PatientID="A", PatientWeight=None))
    save(tmp_path / "in" / "b", pet_slices(PatientID="B"))
    command = ["convert", tmp_path / "in", "-o", tmp_path / "in" / "out"]
    outcome = petseg_command(*command)
    assert outcome.code == 2
    assert "Patient's Weight (0010,1030) is missing" in outcome.err
    assert [path.name for path in (tmp_path / "in" / "out").iterdir()] == ["b"]
    (tmp_path / "values.csv").write_text("case,weight_kg\na,70\n")
    assert petseg_command(*command, "--set-table", tmp_path / "values.csv").code == 0
    assert (tmp_path / "in" / "out" / "a" / "pet.nii.gz").exists()


def test_a_pet_is_not_written_beside_another_studys_ct(petseg_command, tmp_path):
    (tmp_path / "ct.nii.gz").write_bytes(b"earlier")
    folder = save(tmp_path / "in", pet_slices(PatientWeight=None))
    outcome = petseg_command("convert", folder, "-o", tmp_path, "--set", "weight_kg=70")
    assert outcome.code == 2
    assert "would pass for the CT" in outcome.err
    assert not (tmp_path / "pet.nii.gz").exists()


def test_no_library_prints_the_patients_name(tmp_path):
    """In a process of its own, since pytest catches warnings."""
    script = (
        "import pathlib, sys; from petseg.io.cases import only_case; folder = pathlib.Path(sys.argv[1]); "
        "case = only_case(folder); case.write_dicom(case.load().pet, folder / 'seg', folder / 'rtstruct')"
    )
    ended = subprocess.run(
        [sys.executable, "-c", script, save(tmp_path, pet_slices())], capture_output=True, text=True
    )
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "", "")
