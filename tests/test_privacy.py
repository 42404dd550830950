"""Nothing, a dependency included, opens a connection or writes where it was not asked to."""

import os
import subprocess
import sys

import pytest

# Stands in for the network in a process and its children: an attempt is written down and goes nowhere.
NO_NETWORK = """
import os, sys

def refuse(event, arguments):
    if event.startswith(("socket.connect", "socket.send", "socket.getaddr", "socket.gethostby", "urllib.")):
        with open(os.environ["ATTEMPTS"], "a") as attempts:
            print(event, file=attempts)
        raise OSError("no network")

sys.addaudithook(refuse)
"""


@pytest.fixture
def watched(tmp_path):
    """Runs Python with a new home, and without CI=true, under which OpenVINO keeps quiet by itself."""
    (tmp_path / "sitecustomize.py").write_text(NO_NETWORK)
    home, attempts = tmp_path / "home", tmp_path / "attempts"
    home.mkdir()
    attempts.touch()
    environment = {"PATH": os.environ["PATH"], "HOME": home, "PYTHONPATH": tmp_path, "ATTEMPTS": attempts}
    environment["OMP_NUM_THREADS"] = "1"

    def run(*arguments):
        ended = subprocess.run(
            [sys.executable, *arguments], env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stderr
        return attempts.read_text().split(), sorted(path.name for path in home.iterdir()), ended.stderr

    return run


def test_the_watch_notices_openvinos_own_telemetry(watched):
    attempts, _, _ = watched("-c", "import openvino, time; time.sleep(1)")
    assert attempts


def test_the_demo_opens_no_connection_leaves_home_alone_and_imports_no_torch(watched, tmp_path):
    attempts, in_home, imports = watched("-X", "importtime", "-m", "petseg", "demo")
    assert (attempts, in_home) == ([], [])
    assert (tmp_path / "petseg-demo" / "phantom" / "report.html").exists()
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "openvino" in imported
    assert "torch" not in imported


def test_a_plot_writes_in_the_home_only_to_petsegs_cache(watched, tmp_path):
    (tmp_path / "twice.csv").write_text("case,test,retest\na,1,1.2\nb,2,2.1\nc,5,4\n")
    attempts, _, remarks = watched("-m", "petseg", "compare", "twice.csv", "--retest", "--plot", "plot.png")
    assert (attempts, remarks) == ([], "")
    assert [path.name for path in (tmp_path / "home").glob("*/*")] == ["petseg"]


def test_help_imports_nothing_heavy(watched):
    imports = watched("-X", "importtime", "-m", "petseg", "--help")[2]
    imported = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pydantic", "rich.console"}
