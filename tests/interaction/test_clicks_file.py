import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from petseg.errors import InputError
from petseg.grid import Grid
from petseg.io.clicks import MAX_CLICKS, MAX_FILE_MB, read_clicks, write_clicks
from petseg.study import Clicks

GRID = Grid((30, 20, 10), (3.0, 2.0, 2.0))
CLICKS = Clicks(tumor=((9, 19, 29), (0, 0, 0)), background=((1, 2, 3),))
TRAINING_FORM = '{"tumor": [[9, 19, 29], [0, 0, 0]], "background": [[1, 2, 3]]}'
PLATFORM_FORM = """{"version": {"major": 1, "minor": 0}, "type": "Multiple points", "points": [
    {"point": [9, 19, 29], "name": "tumor"},
    {"point": [1.4, 1.5, 3.0], "name": "background", "probability": 1},
    {"point": [-0.4, 0, 0], "name": "tumor"}]}"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "clicks.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [TRAINING_FORM, PLATFORM_FORM])
def test_both_forms_give_the_same_clicks(path, text, encoding):
    path.write_text(text, encoding)
    assert read_clicks(path, GRID) == CLICKS


@pytest.mark.parametrize("text", [TRAINING_FORM, PLATFORM_FORM])
def test_letter_case_and_british_spelling_do_not_matter(path, text):
    path.write_text(text.replace("tumor", "Tumour").replace("background", "BACKGROUND"))
    assert read_clicks(path, GRID) == CLICKS


@pytest.mark.parametrize("content", [{"points": []}, {"tumor": [], "background": []}, {"tumor": None}, {}])
def test_a_list_may_be_empty(content):
    assert read_clicks(content, GRID) == Clicks()


def test_written_clicks_are_read_back(path):
    write_clicks(path, CLICKS)
    assert read_clicks(path, GRID) == CLICKS
    assert json.loads(path.read_text())["type"] == "Multiple points"


def test_a_repeated_click_counts_once():
    assert read_clicks({"tumor": [[1, 2, 3], [1.2, 2, 3]]}, GRID).tumor == ((1, 2, 3),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        (TRAINING_FORM[:20], "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[[1, 2, 3]]", "not a JSON object"),
        ('{"tumor": [[10, 0, 0]]}', r"\[10, 0, 0\] outside the PET, whose last voxel is \[9, 19, 29\]"),
        ('{"background": [[0, -1, 0]]}', "outside the PET"),
        ('{"tumor": [[1e300, 0, 0]]}', "outside the PET"),
        ('{"tumor": [[1, 2]]}', r"tumor\.0"),
        ('{"tumor": [[1, 2, NaN]]}', "finite"),
        ('{"lesion": [[1, 2, 3]]}', "lesion"),
        ('{"points": [{"point": [1, 2, 3], "name": "liver"}]}', r"points\.0\.name"),
        ('{"points": [], "tumor": [[1, 2, 3]]}', "two ways"),
        ('{"tumor": [], "Tumour": [[1, 2, 3]]}', "two ways"),
        ('{"tumor": [[1, 2, 3]], "background": [[1, 2, 3]]}', "both tumor and background"),
        (" " * (MAX_FILE_MB * 2**20 + 1), "larger than"),
        (json.dumps({"tumor": [[x, 0, 0] for x in range(MAX_CLICKS + 1)]}), "over 20,000 points"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(path, text, cause):
    path.write_text(text)
    with pytest.raises(InputError, match=rf"clicks\.json .*{cause}"):
        read_clicks(path, GRID)


def test_a_missing_file_is_refused(path):
    with pytest.raises(InputError, match="not a file"):
        read_clicks(path, GRID)


_KEYS = st.sampled_from(["points", "point", "name", "tumor", "background", "x"])
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _KEYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
)


@given(st.dictionaries(_KEYS, _JSON | st.lists(st.lists(st.floats(-1, 11), min_size=3, max_size=3))))
def test_any_content_gives_voxels_of_the_grid_or_a_refusal(content):
    try:
        clicks = read_clicks(content, GRID)
    except InputError:
        return
    assert all(0 <= x < 10 and 0 <= y < 20 and 0 <= z < 30 for x, y, z in clicks.tumor + clicks.background)
