import pytest
from cohort.cohort_support import (
    FAINT,
    LARGE_ML,
    SMALL,
    SMALL_ML,
    cohort_rows,
    mask_of,
    spotted_pet,
    tmtv_ml,
    voxel,
)

from petseg.cohort import publishing
from petseg.io.images import write_image

REMOVE_SMALL = ("--case", "a", "--remove", voxel(SMALL))


@pytest.fixture(autouse=True)
def first_run(segment):
    assert segment().code == 0


def erase_large_lesion(out):
    mask = mask_of(out, "a")
    write_image(mask.with_array(mask.array * (spotted_pet().array < 7.5)), out / "a/mask.nii.gz")
    return (out / "a/mask.nii.gz").read_bytes()


def test_a_click_updates_table_and_report_without_running_the_model(segment, out, segmented):
    assert segment(*REMOVE_SMALL).code == 0
    assert (tmtv_ml(out, "a"), tmtv_ml(out, "b"), segmented) == (LARGE_ML, LARGE_ML + SMALL_ML, [])
    assert cohort_rows(out)["a"]["corrections"] == "1 background click"
    assert "1 background click" in (out / "a/report.html").read_text("utf-8")


def test_clicks_outlast_a_rerun_and_other_settings_until_their_file_is_deleted(segment, out):
    segment(*REMOVE_SMALL)
    assert "2 up to date" in segment().out
    assert "2 done" in segment("--step", "1").out
    assert tmtv_ml(out, "a") == LARGE_ML
    (out / "a/clicks.json").unlink()
    segment("--step", "1")
    assert (tmtv_ml(out, "a"), cohort_rows(out)["a"]["corrections"]) == (LARGE_ML + SMALL_ML, "")


def test_a_file_of_clicks_put_into_the_folder_is_applied(segment, out):
    (out / "a/clicks.json").write_text(f'{{"tumor": [{list(FAINT)}]}}')
    segment()
    assert cohort_rows(out)["a"]["lesion_count"] == "3"


@pytest.mark.parametrize("beside", [0, 1])
def test_a_later_click_overrules_an_earlier_one_for_good(segment, out, beside):
    segment("--case", "a", "--add", voxel((FAINT[0] + beside, *FAINT[1:])))
    segment("--case", "a", "--remove", voxel(FAINT))
    assert tmtv_ml(out, "a") == LARGE_ML + SMALL_ML
    segment("--step", "1")
    assert tmtv_ml(out, "a") == LARGE_ML + SMALL_ML


def test_a_mistyped_click_changes_nothing(segment, out):
    assert segment("--case", "a", "--add", "99,99,99").code == 2
    assert not (out / "a/clicks.json").exists()
    assert tmtv_ml(out, "a") == LARGE_ML + SMALL_ML


def test_an_edited_mask_is_measured_and_no_model_replaces_it_until_it_is_deleted(segment, out):
    edited = erase_large_lesion(out)
    for options in ((), (), ("--step", "1")):
        assert "a: TMTV 1.0 ml, lesions 1 (mask edited)" in segment(*options).out
        assert ((out / "a/mask.nii.gz").read_bytes(), tmtv_ml(out, "a")) == (edited, SMALL_ML)
    (out / "a/mask.nii.gz").unlink()
    segment()
    assert tmtv_ml(out, "a") == LARGE_ML + SMALL_ML


def test_a_click_builds_on_an_edited_mask(segment, out):
    erase_large_lesion(out)
    segment(*REMOVE_SMALL)
    segment("--step", "1")
    assert tmtv_ml(out, "a") == 0


def test_an_edit_made_during_a_run_is_kept(segment, out, monkeypatch):
    measure = publishing.measure
    monkeypatch.setattr(publishing, "measure", lambda *given: erase_large_lesion(out) and measure(*given))
    assert "changed during the run" in segment("--case", "a", "--step", "1").err
    assert mask_of(out, "a").array.sum() == 8


def test_a_correction_is_neither_dropped_nor_applied_when_the_images_change(segment, scans, out):
    segment(*REMOVE_SMALL)
    write_image(spotted_pet(background=1), scans / "a/pet.nii.gz")
    assert "holds corrections" in segment().err
    (out / "a/result.json").unlink()
    assert (segment().code, tmtv_ml(out, "a")) == (0, LARGE_ML)


def test_a_correction_follows_its_case_to_a_new_name(segment, scans, out):
    segment(*REMOVE_SMALL)
    (scans / "a").rename(scans / "c")
    segment()
    assert (list(cohort_rows(out)), tmtv_ml(out, "c")) == (["b", "c"], LARGE_ML)


def test_measure_does_not_write_into_a_case_that_segment_keeps(petseg_command, scans, out):
    outcome = petseg_command(
        "measure", "--pet", scans / "a", "--mask", out / "b/mask.nii.gz", "-o", out / "a"
    )
    assert outcome.code == 2
    assert "run that command again" in outcome.err
