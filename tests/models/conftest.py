import shutil

import pytest
from models.models_support import write_v2_results


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """Each test starts with no stored model."""
    monkeypatch.setenv("PETSEG_MODELS", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(scope="session")
def pristine_results(tmp_path_factory):
    return write_v2_results(tmp_path_factory.mktemp("seeded"), mirror_axes=(0, 1, 2))


@pytest.fixture
def results(pristine_results, tmp_path):
    """A v2 results folder of one fold, to alter at will."""
    return shutil.copytree(pristine_results, tmp_path / "Dataset999" / "Trainer__Plans__3d_fullres")
