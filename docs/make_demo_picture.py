"""Remake docs/demo.png: the report of `petseg demo`, as Chromium shows it.

python docs/make_demo_picture.py
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

WINDOW, SHOWN = (1280, 900), (1280, 722)
SCALE = 1.5

with TemporaryDirectory() as work:
    subprocess.run([sys.executable, "-m", "petseg", "demo", "-o", work], check=True)
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    options = {
        "user-data-dir": f"{work}/browser",
        "window-size": "{},{}".format(*WINDOW),
        "force-device-scale-factor": SCALE,
        "screenshot": f"{work}/page.png",
    }
    flags = ["--hide-scrollbars", *(f"--{name}={value}" for name, value in options.items())]
    subprocess.run(
        [*browser, *flags, Path(work, "phantom/report.html").as_uri()], check=True, capture_output=True
    )
    picture = Image.open(f"{work}/page.png").crop((0, 0, *(round(SCALE * side) for side in SHOWN)))
    picture.save(Path(__file__).with_name("demo.png"), optimize=True)
