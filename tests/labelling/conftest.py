import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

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


@pytest.fixture
def open_page():
    """Open a page as wide as a phone, with a clock and a connection of its own."""
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser, errors = playwright.chromium.launch(executable_path=shutil.which("chromium")), []

        def opened():
            page = browser.new_page(viewport={"width": 375, "height": 700})
            page.set_default_timeout(60_000)
            page.on("pageerror", errors.append)
            page.clock.install()
            return page

        yield opened
        assert not errors


@pytest.fixture
def page(open_page):
    return open_page()
