"""The labelling page in Chromium, and its server, which the real command runs."""

import contextlib
import http.client
import io
import json
import re
import resource
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from keras_selcurr import LabellingProject
from tests.deploy.test_server import until
from tests.helpers import without_tensorflow, write_pictures
from tests.labelling.pools import CLASSES, begin, blobs

pytestmark = pytest.mark.slow
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
MARKUP = "<img src=x onerror=\"document.title='run'\">"


class Client:
    def __init__(self, port, process):
        self.port, self.process, self.url = port, process, f"http://127.0.0.1:{port}/"

    def request(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, body, named)
            response = connection.getresponse()
            return response.status, response.read()

    def post(self, action, holder="one", status=200, **message):
        body = json.dumps({"holder": holder, **message})
        found, reply = self.request("POST", f"/{action}", body, Content_Type="application/json")
        assert found == status, reply
        return json.loads(reply)

    def examples(self, holder="one"):
        until(lambda: self.post("next", holder)["questions"])
        return [question["example"] for question in self.post("next", holder)["questions"]]


@contextlib.contextmanager
def serving(project, port=0, finishes=False):
    line = without_tensorflow("label", project.path, "--port", port)
    line = ["-m", "keras_selcurr", *line[2:]] if finishes else line
    with subprocess.Popen([sys.executable, *line], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Client(int(re.search(r"127.0.0.1:(\d+)/", process.stdout.readline())[1]), process)
        finally:
            process.kill()


@pytest.fixture
def page():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors = browser.new_page(viewport={"width": 375, "height": 700}), []
        page.on("pageerror", errors.append)
        yield page
        assert not errors


def shown(page):
    expect(page.locator("#question")).to_be_visible()
    return page.locator("#example").inner_text().removeprefix("row ")


def saved(page, project):
    expect(page.locator("#saved")).to_have_text("✓ Saved")
    return project.labels().query("source == 'person'").set_index("example").label.to_dict()


def test_two_people_get_different_questions_and_what_is_confirmed_survives_a_kill(new):
    with serving(new) as server:
        one, two = server.examples("one"), server.examples("two")
        assert len({*one, *two, *new.ask(3).example}) == 9 and server.examples("one") == one
        server.post("leave", "two")
        assert server.examples("three") == two
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))  # a full disk
        refusal = server.post("answer", example=one[0], label="ant", status=503)["error"]
        assert "No answer was stored" in refusal and new.status["answers"] == 0
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
        server.post("answer", example=one[0], label="ant")
        server.process.kill()
        server.process.wait()
    assert LabellingProject(new.path).labels().label[int(one[0])] == "ant"


def test_only_its_own_page_may_post_and_only_the_pools_pictures_are_served(tmp_path):
    folder = write_pictures(tmp_path / "photos", ("a", "b"), 50)
    (folder / "secret.log").write_text("secret")
    project = begin(tmp_path / "p", folder, max_risk=0.2, settings=None)
    with serving(project) as server:
        body = json.dumps({"holder": "x", "example": server.examples()[0], "label": "ant"})
        json_type = {"Content_Type": "application/json"}
        for headers, status in [
            ({"Content_Type": "text/plain"}, 403),
            (json_type | {"Origin": "http://elsewhere.test"}, 403),
            (json_type | {"Origin": "http://127.0.0.1:1"}, 403),
            (json_type | {"Origin": "null"}, 403),
            (json_type | {"Host": "elsewhere.test"}, 400),
            (json_type | {"Content_Length": str(2**20)}, 413),
        ]:
            assert server.request("POST", "/answer", body, **headers)[0] == status
        assert server.request("POST", "/answer", "{", **json_type)[0] == 400
        assert "needs a label" in server.post("answer", example="a/0.png", status=400)["error"]
        assert project.status["answers"] == 0
        status, picture = server.request("GET", "/picture/0")
        assert status == 200 and Image.open(io.BytesIO(picture)).size == (12, 12)
        for path in ("/picture/100", "/picture/-1", "/picture/secret.log", "/answers.sqlite"):
            assert server.request("GET", path)[0] == 404


@needs_chromium
def test_the_keyboard_alone_answers_undoes_searches_adds_and_corrects(tmp_path, page):
    pool = blobs(600)[0].rename(columns={"w": MARKUP})
    project = begin(tmp_path / "p", pool, classes=[*CLASSES, MARKUP])
    with serving(project) as server:
        hosts = set()
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        page.goto(server.url)
        wanted = {}
        for keys, label in [
            (["2"], "Bee fly"),
            (["4"], MARKUP),
            (["0"], "none of these"),
            (["ArrowRight"], None),
            ([*"fly", "Enter"], "Bee fly"),
            ([*"Dog", "Enter", "ArrowDown", "Enter"], "Dog"),
            (["5"], "Dog"),
        ]:
            wanted[example := shown(page)] = label
            for key in keys:
                page.keyboard.press(key)
            expect(page.locator("#example")).not_to_have_text(f"row {example}")
            saved(page, project)
        assert saved(page, project) == {key: label for key, label in wanted.items() if label}
        page.keyboard.press("ArrowLeft")
        assert shown(page) == example and example not in saved(page, project)
        page.keyboard.press("1")
        assert saved(page, project)[example] == "ant"

        first, now = next(iter(wanted)), shown(page)
        page.locator("#past button").last.press("Enter")
        assert shown(page) == first
        page.keyboard.press("3")
        assert saved(page, project)[first] == "=cat" and shown(page) == now
        assert project.status["answers"] == 7
        expect(page.locator("dt").first).to_have_text(MARKUP)
        assert not page.locator("img").count() and hosts == {f"127.0.0.1:{server.port}"}
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


@needs_chromium
def test_a_page_that_is_cut_off_says_so_and_saves_later(new, page):
    with serving(new) as server:
        page.goto(server.url)
        example = shown(page)
        saved(page, new)
    page.keyboard.press("1")
    expect(page.locator("#alert")).to_contain_text("1 answer is not saved yet")
    with serving(new, server.port):
        assert saved(page, new) == {example: "ant"}
        expect(page.locator("#alert")).to_be_hidden()


@needs_chromium
def test_the_last_check_hides_the_model_and_the_result_leads_to_the_open_inputs(
    ready, asked, truth, page
):
    last = str(asked.example.iloc[-1])
    with serving(ready, finishes=True) as server:
        server.post("undo", example=last)
        server.post("leave")
        page.goto(server.url)
        assert shown(page) == last and page.locator("#choices span").all_inner_texts() == CLASSES
        assert not page.locator("[aria-selected=true]").count()
        assert server.post("past")[0]["likeliest"] == CLASSES
        page.keyboard.press(str(1 + CLASSES.index(truth[int(last)])))
        expect(page.locator("#notice-button")).to_have_text("Show the result")
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("at most 10% of the accepted answers")
        expect(page.locator("#notice-button")).to_contain_text("open inputs")
        expect(page.locator("#past button").first).to_be_disabled()
        page.keyboard.press("Enter")
        row = int(shown(page))
        assert ready.labels().source[row] == "open"
        page.keyboard.press("1")
        until(lambda: pd.read_csv(ready.path / "labels.csv").source[row] == "person")
