"""A project's server, run by the real command, and its page in Chromium."""

import contextlib
import http.client
import json
import re
import shutil
import subprocess
import sys
import uuid

import pytest
from playwright.sync_api import expect

from tests.deploy.test_server import until
from tests.helpers import without_tensorflow

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


class Client:
    def __init__(self, url, process):
        self.url, self.process = url, process
        self.port, self.token = re.fullmatch(r"http://127.0.0.1:(\d+)/(\w+)/", url).groups()

    def request(self, method, path, body=None, token=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(
                method, f"/{self.token if token is None else token}{path}", body, named
            )
            response = connection.getresponse()
            return response.status, response.read()

    def post(self, action, holder="one", status=200, **message):
        body = json.dumps({"holder": holder, **message})
        found, reply = self.request("POST", f"/{action}", body, Content_Type="application/json")
        assert found == status, reply
        return json.loads(reply)

    def questions(self, holder="one"):
        until(lambda: self.post("next", holder)["questions"])
        return self.post("next", holder)["questions"]

    def examples(self, holder="one"):
        return [question["example"] for question in self.questions(holder)]


def changing(question):
    """The fields of a message that changes a question as it was last seen."""
    return {"question": question["id"], "replaces": question["stamp"], "stamp": uuid.uuid4().hex}


@contextlib.contextmanager
def serving(project, port=0, finishes=False):
    line = without_tensorflow("label", project.path, "--port", port)
    line = ["-m", "keras_selcurr", *line[2:]] if finishes else line
    with subprocess.Popen([sys.executable, *line], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Client(re.search(r"http\S+", process.stdout.readline())[0], process)
        finally:
            process.kill()


def shown(page):
    expect(page.locator("#question")).to_be_visible()
    return page.locator("#example").inner_text().removeprefix("row ")


def press(page, *keys):
    """Press keys as a person does who has read the input for a second."""
    page.clock.run_for(1000)
    for key in keys:
        page.keyboard.press(key)


def stored(project):
    return project.labels().query("source == 'person'").set_index("example").label.to_dict()


def saved(page, project):
    expect(page.locator("#saved")).to_have_text("✓ Saved")
    return stored(project)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= 375
