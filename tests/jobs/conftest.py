import shlex

import pytest
from cohort.cohort_support import threshold_model


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def threshold(tmp_path_factory):
    """A model that marks SUV above 6, where the bundled one's judgement is not the point."""
    return threshold_model(tmp_path_factory.mktemp("threshold") / "model", level=6)


@pytest.fixture
def typed(petseg_command):
    """Run a line as a user types it, and give what it prints."""

    def run(line, code=0):
        outcome = petseg_command(*shlex.split(line, comments=True)[1:])
        assert outcome.code == code, f"{line}\n{outcome.err}"
        return outcome

    return run
