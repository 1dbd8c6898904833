import shutil

import pandas as pd
import pytest

from tests.labelling.pools import begin, blobs, copy_of, work


@pytest.fixture(scope="session")
def stages(made_once):
    """One project of 1,200 rows, as it is when `new`, when `ready` to finish, and `finished`."""

    def make(folder):
        pool, truth = blobs(1200)
        project = begin(folder / "finished", pool)
        shutil.copytree(project.path, folder / "new")
        work(project, truth).to_csv(folder / "asked.csv", index=False)
        shutil.copytree(project.path, folder / "ready")
        project.finish()

    return made_once("projects", make)


@pytest.fixture
def truth():
    return blobs(1200)[1]


@pytest.fixture
def new(stages, tmp_path):
    return copy_of(stages / "new", tmp_path)


@pytest.fixture
def ready(stages, tmp_path):
    return copy_of(stages / "ready", tmp_path)


@pytest.fixture
def finished(stages, tmp_path):
    return copy_of(stages / "finished", tmp_path)


@pytest.fixture
def asked(stages):
    return pd.read_csv(stages / "asked.csv", keep_default_na=False)
