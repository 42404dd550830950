import socket

import pytest
from cohort.cohort_support import LARGE_ML, SMALL_ML, cohort_rows, tmtv_ml, write_cases

distributed = pytest.importorskip("distributed")
from petseg.cohort import cluster  # noqa: E402

# Run by each worker as it starts: case b kills one worker, the case `fatal` every worker that takes it.
SABOTAGE = """
import os
from pathlib import Path
from petseg.io.cases import Case
from petseg.segmentation import Segmenter

def dask_setup(worker):
    notes = Path({notes!r})
    load, start = Case.load, Segmenter.__init__

    def deadly_load(case):
        if case.name == "fatal" or (case.name == "b" and not (notes / "died").exists()):
            (notes / "died").touch()
            os._exit(1)
        return load(case)

    def noted_start(*arguments, **named):
        with (notes / "loads").open("a") as file:
            print(os.getpid(), file=file)
        start(*arguments, **named)

    Case.load, Segmenter.__init__ = deadly_load, noted_start
"""


def test_a_cohort_outlives_dying_workers(segment, scans, out, tmp_path, monkeypatch):
    import dask

    write_cases(scans, ["a", "b", "c", "d", "e", "fatal"])
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=tmp_path / "dask",
            preload=[SABOTAGE.format(notes=str(tmp_path))],
        ) as local,
    ):
        monkeypatch.chdir(tmp_path)
        outcome = segment("--scheduler", local.scheduler_address, "-o", "out", folder="scans")
    assert outcome.code == 1
    assert [tmtv_ml(out, case) for case in "abcde"] == [LARGE_ML + SMALL_ML] * 5
    assert "died" in cohort_rows(out)["fatal"]["error"]
    loads = (tmp_path / "loads").read_text().split()
    assert len(loads) == len(set(loads))
    assert "1 done, 5 up to date" in segment().out


def test_an_address_with_no_scheduler_is_bad_input(segment, out, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        outcome = segment("--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert (outcome.code, out.exists()) == (2, False)
    assert "No Dask scheduler" in outcome.err


def test_workers_spread_over_the_gpus_and_take_over_from_one_that_is_gone(tmp_path):
    claims = [cluster.claim_gpu(["first", "second"], tmp_path) for _ in range(3)]
    assert [index for index, _ in claims] == [0, 1, 0]
    claims[1][1].release()
    assert cluster.claim_gpu(["second", "first"], tmp_path)[0] == 0
