import sys

import pytest
from interaction.interaction_support import threshold_model

from petseg.challenge import algorithm, entry


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return threshold_model(tmp_path_factory.mktemp("uploaded") / "model").folder


@pytest.fixture
def process(tmp_path, monkeypatch, capfd, model_folder):
    """Run process.py's main on tmp_path's input and output, with a small model in /opt/ml/model's place."""
    monkeypatch.setattr(algorithm, "MODEL_FOLDER", model_folder)

    def run(*options):
        folders = ["--input", tmp_path / "input", "--output", tmp_path / "output"]
        monkeypatch.setattr(sys, "argv", ["process.py", *map(str, [*folders, *options])])
        with pytest.raises(SystemExit) as ending:
            entry.main()
        return (ending.value.code, *capfd.readouterr())

    return run
