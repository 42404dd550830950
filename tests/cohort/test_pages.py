import html
import json
import re
import shlex
import shutil
import subprocess
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from cohort.cohort_support import FAINT, LARGE, SMALL, spotted_pet, voxel
from PIL import Image

import petseg
from petseg.io.images import write_image
from petseg.reporting import drawing, projections, report, slices

ODD_NAME = "it's &amp; #1 $HOME"
MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture
def browser(tmp_path):
    """Open a page, and return what a script makes of it."""
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("needs chromium")

    def ask(page, script):
        probe = page.with_name("probe.html")
        answer = f"document.body.textContent = JSON.stringify(await (async () => {{ {script} }})())"
        text = f"{page.read_text('utf-8')}<script>onload = async () => {answer}</script>"
        probe.write_text(text, "utf-8")
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
        flags += [f"--user-data-dir={tmp_path / 'browser'}", "--window-size=1280,900", "--dump-dom"]
        shown = subprocess.run([program, *flags, probe.as_uri()], capture_output=True, text=True, timeout=90)
        return json.loads(html.unescape(re.search("<body>(.*)</body>", shown.stdout, re.DOTALL)[1]))

    return ask


def test_clicks_on_a_report_give_the_options_that_correct_its_case(segment, scans, out, browser):
    stored = spotted_pet().turned_to("AIR")
    write_image(stored, scans / ODD_NAME / "pet.nii.gz")
    segment("--case", ODD_NAME)
    seen = browser(
        out / ODD_NAME / "report.html",
        f"""
        const click = (view, right, down) => {{
          const box = document.querySelectorAll(".projections image")[view].getBoundingClientRect();
          const [clientX, clientY] = [box.left + right * box.width, box.top + down * box.height];
          const event = new MouseEvent("click", {{clientX, clientY}});
          document.elementFromPoint(clientX, clientY).dispatchEvent(event);
        }};
        click(0, {(FAINT[0] + 0.5) / 16}, {1 - (FAINT[2] + 0.5) / 24});
        click(1, {(SMALL[1] + 0.5) / 14}, {1 - (SMALL[2] + 0.5) / 24});
        document.querySelector("#lesion-1 button").click();
        document.getElementById("outlines").click();
        return {{
          options: document.querySelector("code").innerText,
          name: document.querySelector("h1").innerText,
          outline: getComputedStyle(document.querySelector(".overlay")).display,
          fetched: performance.getEntriesByType("resource").length,
          overflows: document.documentElement.scrollWidth > innerWidth,
        }};
        """,
    )
    options = shlex.split(seen.pop("options"))
    assert seen == {"name": ODD_NAME, "outline": "none", "fetched": 0, "overflows": False}
    points_mm = spotted_pet().grid.to_mm([xyz[::-1] for xyz in (FAINT, SMALL, LARGE)])
    faint, small, large = (voxel(zyx[::-1]) for zyx in stored.grid.to_indices(points_mm).round().astype(int))
    assert options == [f"--case={ODD_NAME}", "--add", faint, "--remove", small, "--remove", large]
    assert "lesions 1 (1 tumour click, 2 background clicks)" in segment(*options).out


def test_the_cohort_page_shows_every_projection_and_failure_and_sorts(segment, scans, out, browser):
    write_image(spotted_pet().with_array(2 * spotted_pet().array), scans / ODD_NAME / "pet.nii.gz")
    (scans / "b/pet.nii.gz").write_bytes(b"")
    segment()
    page = out / "cohort.html"
    page.write_text(page.read_text("utf-8").replace(' loading="lazy"', ""), "utf-8")
    seen = browser(
        page,
        """
        const order = document.getElementById("order");
        order.value = "tmtv";
        order.dispatchEvent(new Event("change"));
        return {
          cases: [...document.querySelectorAll(".case")].map((card) => card.dataset.name),
          drawn: [...document.images].map((image) => image.naturalWidth > 0),
          failed: document.querySelector(".failures dt").innerText,
        };
        """,
    )
    assert seen == {"cases": [ODD_NAME, "a"], "drawn": [True, True], "failed": "b"}


def report_of(pet, level=4, name="case", suv_inputs=()):
    study = petseg.Study(pet, suv_inputs=dict(suv_inputs))
    mask = pet.with_array((pet.array > level).astype(np.uint8))
    return report.Report(name, study, mask, petseg.measure(study, mask), {"model": name}, in_cohort=True)


def test_markup_in_a_name_or_a_header_stays_text():
    page = report_of(spotted_pet(), name=MARKUP, suv_inputs={MARKUP: MARKUP}).html()
    assert "<img" not in page
    assert html.unescape(page).count(MARKUP) == 6


@pytest.mark.parametrize("order", ["RAS", "PIL"])
def test_the_pictures_do_not_depend_on_the_voxel_order(order):
    def pictures(pet):
        return re.findall(r'(?:href="data:image| d=")[^"]*', report_of(pet).html())

    assert pictures(spotted_pet().turned_to(order)) == pictures(spotted_pet())


def test_the_thumbnail_colours_lesions_with_the_head_up_and_the_patients_right_on_the_left():
    found = report_of(spotted_pet(), level=7.5)
    red, green, _ = np.moveaxis(np.array(projections.thumbnail(found.views), int), -1, 0)
    rows, columns = np.nonzero(red - green > 60)
    front = columns < red.shape[1] * 16 / 30
    assert rows.mean() / red.shape[0] == pytest.approx(1 - (LARGE[2] + 0.5) / 24, abs=0.01)
    assert columns[front].mean() / red.shape[1] == pytest.approx((LARGE[0] + 0.5) / 30, abs=0.01)
    assert columns[~front].mean() / red.shape[1] == pytest.approx((16 + LARGE[1] + 0.5) / 30, abs=0.01)


def test_a_slice_shows_a_ct_on_another_grid_in_its_place():
    found = report_of(spotted_pet(background=0.01))
    hounsfield = np.full((60, 35, 40), -1000, np.int16)
    hounsfield[:, :, 25:] = 1000
    study = petseg.Study(found.study.pet, petseg.Volume.from_array(hounsfield, (2, 2, 2)).turned_to("RAI"))
    axial = slices.closeup(study, found.mask, found.measures.lesions[0]).slices[0]
    middle_row = np.array(Image.open(BytesIO(b64decode(axial.uri.partition(",")[2]))))[slices.PIXELS // 2]
    bone_starts_mm = (np.argmax(middle_row.min(axis=1) > 245) / slices.PIXELS - 0.5) * 160
    assert bone_starts_mm == pytest.approx(50 - 5 * LARGE[0], abs=1.5)


def test_an_outline_follows_the_edges_of_a_ring_inside_and_out():
    ring = np.ones((3, 3), bool)
    ring[1, 1] = False
    assert drawing.outline_path(ring) == "M0 0H3M1 1H2M1 2H2M0 3H3M0 0V3M1 1V2M2 1V2M3 0V3"


def test_a_thin_slab_with_more_lesions_than_closeups_lists_them_all(monkeypatch):
    monkeypatch.setattr(report, "MAX_CLOSEUPS", 2)
    suv = np.ones((3, 20, 20), np.float32)
    suv[1, ::2, ::2] = 9
    page = report_of(petseg.Volume.from_array(suv, (3, 4, 4))).html()
    assert (page.count("<tr>"), page.count('class="card lesion"')) == (101, 2)
