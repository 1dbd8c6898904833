"""The labelling page in Chromium, and its server, which the real command runs."""

import io
import json
import re
import resource
import shutil

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from keras_selcurr import LabellingProject
from tests.deploy.test_server import until
from tests.helpers import write_pictures
from tests.labelling.pages import (
    changing,
    fits,
    needs_chromium,
    press,
    saved,
    serving,
    shown,
    stored,
)
from tests.labelling.pools import CLASSES, begin, blobs, work

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = write_pictures(tmp_path_factory.mktemp("photos") / "photos", ("a", "b"), 50)
    (folder / "secret.log").write_text("secret")
    return begin(folder.parent / "p", folder, max_risk=0.2, settings=None)


def test_two_people_get_different_questions_and_what_is_confirmed_survives_a_kill(new):
    with serving(new) as server:
        one, two = server.examples("one"), server.examples("two")
        assert len({*one, *two, *new.ask(3).example}) == 9 and server.examples("one") == one
        server.post("leave", "two")
        assert server.examples("three") == two
        change = changing(server.questions()[0])
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))  # a full disk
        refusal = server.post("answer", **change, label="ant", status=503)["error"]
        assert "No answer was stored" in refusal and new.status["answers"] == 0
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
        server.post("answer", **change, label="ant")
        server.process.kill()
        server.process.wait()
    assert LabellingProject(new.path).labels().label[int(one[0])] == "ant"


def test_only_its_own_page_may_post_and_only_the_pools_pictures_are_served(photos):
    before = photos.status["answers"]
    with serving(photos) as server:
        change = changing(server.questions()[0])
        body = json.dumps({"holder": "x", **change, "label": "ant"})
        json_type = {"Content_Type": "application/json"}
        for token in ("", "x", server.token[:-1], "%C3%A9"):
            assert server.request("POST", "/answer", body, token, **json_type)[0] == 401
            for path in ("/", "/picture/0", "/labels.csv"):
                assert server.request("GET", path, token=token)[0] == 401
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
        assert "label: Field required" in server.post("answer", **change, status=400)["error"]
        assert photos.status["answers"] == before
        server.post("leave")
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
            press(page, *keys)
            expect(page.locator("#example")).not_to_have_text(f"row {example}")
            saved(page, project)
        assert saved(page, project) == {key: label for key, label in wanted.items() if label}
        page.keyboard.press("ArrowLeft")
        assert shown(page) == example and example not in saved(page, project)
        press(page, "1")
        assert saved(page, project)[example] == "ant"

        first, now = next(iter(wanted)), shown(page)
        page.locator("#past button").last.press("Enter")
        assert shown(page) == first
        press(page, "3")
        assert saved(page, project)[first] == "=cat" and shown(page) == now
        press(page, "ArrowLeft")  # it undoes the correction, and then the answer before that
        assert saved(page, project)[first] == "Bee fly" and shown(page) == now
        assert project.status["answers"] == 7
        expect(page.locator("dt").first).to_have_text(MARKUP)
        assert not page.locator("img").count() and hosts == {f"127.0.0.1:{server.port}"}
        assert fits(page)
        press(page, "ArrowLeft")
        assert shown(page) == example and example not in saved(page, project)


@needs_chromium
def test_a_page_that_is_cut_off_says_so_and_saves_later(new, page, stages):
    with serving(new) as server:
        page.goto(server.url)
        example = shown(page)
        saved(page, new)
    page.keyboard.press("1")
    expect(page.locator("#alert")).to_contain_text("1 answer is not saved yet")
    with serving(
        other := LabellingProject(shutil.copytree(stages / "new", new.path.with_name("other"))),
        server.port,
    ):
        expect(page.locator("#alert")).to_contain_text("Another project is served")
    assert not stored(other)
    with serving(new, server.port):
        assert saved(page, new) == {example: "ant"}
        expect(page.locator("#alert")).to_be_hidden()


@needs_chromium
def test_the_last_check_hides_the_model_and_the_result_leads_to_the_open_inputs(
    ready, asked, truth, page
):
    last = str(asked.example.iloc[-1])
    with serving(ready, finishes=True) as server:
        server.post("undo", **changing(server.post("past")[0]))
        server.post("leave")
        page.goto(server.url)
        assert shown(page) == last and page.locator("#choices span").all_inner_texts() == CLASSES
        assert not page.locator("[aria-selected=true]").count()
        assert server.post("past")[0]["likeliest"] == CLASSES
        page.keyboard.press(str(1 + CLASSES.index(truth[int(last)])))
        expect(page.locator("#notice-button")).to_have_text("Show the result")
        press(page, "Enter", "Enter")
        assert not ready.status["attempts"][0]["locked"]
        press(page, "Tab", "Enter")
        expect(page.locator("#notice")).to_contain_text("being built and tested")
        expect(page.locator("#notice")).to_contain_text("at most 10% of the accepted answers")
        expect(page.locator("#notice-button")).to_contain_text("open inputs")
        expect(page.locator("#past button").first).to_be_disabled()
        page.keyboard.press("Enter")
        row = int(shown(page))
        assert ready.labels().source[row] == "open"
        press(page, "1")
        until(lambda: pd.read_csv(ready.path / "labels.csv").source[row] == "person")


@needs_chromium
def test_no_input_is_answered_unseen(photos, page):
    failing = [True]
    page.route("**/picture/*", lambda route: route.abort() if failing else route.continue_())
    with serving(photos) as server:
        page.goto(server.url)
        example, before = shown(page), photos.status["answers"]
        expect(page.locator("#loading")).to_contain_text("did not load")
        press(page, "1")
        expect(page.locator("#alert")).to_contain_text("has not loaded")
        failing.clear()
        bounce = "for (const key of '22') dispatchEvent(new KeyboardEvent('keydown', { key }))"
        for twice in (page.locator("#choice-0").dblclick, lambda: page.evaluate(bounce)):
            for _ in range(2):
                expect(page.locator("#input img")).to_be_visible()
                page.clock.run_for(1000)
            twice()
            assert example in saved(page, photos) and (example := shown(page)) not in stored(photos)
        assert photos.status["answers"] == before + 2


@needs_chromium
def test_tags_keep_their_ticks_and_a_refused_one_is_not_called_saved(tmp_path, page):
    pool = blobs(600)[0].rename(columns={"w": "internationalisation_budget"})
    project = begin(tmp_path / "p", pool, classes={"ant": "Has six legs", "bee": ""}, tags=True)
    with serving(project) as server:
        page.goto(server.url)
        example, ticked = shown(page), page.locator("[aria-checked=true] span")
        expect(page.locator("#choice-0 small")).to_have_text("Has six legs")
        assert page.locator("#why").is_visible() and fits(page)
        lines = page.locator("dt").first.evaluate(
            "(e) => e.offsetHeight / parseFloat(getComputedStyle(e).lineHeight)"
        )
        assert round(lines) <= 2  # it breaks between its words alone
        top = page.locator("#skip").bounding_box()["y"]
        press(page, "1", *"a|b", "ArrowDown", "Enter")
        expect(page.locator("#saved")).to_have_text("Not saved")
        expect(page.locator("#alert")).to_contain_text("|")
        press(page, "Escape")
        assert (
            ticked.all_inner_texts() == ["ant"] and page.locator("#skip").bounding_box()["y"] == top
        )
        press(page, "2", "Enter")
        assert saved(page, project) == {example: "ant|bee"} and not ticked.count()
        press(page, "ArrowLeft")
        assert not saved(page, project) and ticked.all_inner_texts() == ["ant", "bee"]


@needs_chromium
def test_a_class_is_renamed_merged_and_removed(new, page):
    new.add_class("plastci")
    new.answer(answers := dict(zip(new.ask(3).example, ("plastci", "ant", "=cat"), strict=True)))

    def edit(name):
        page.locator("#class-list button", has_text=name).click()

    with serving(new) as server:
        page.goto(server.url)
        page.click("#open-classes")
        edit("plastci")
        page.fill("#class-description", MARKUP)
        page.fill("#class-name", "plastic")
        press(page, "Enter")
        edit("ant")
        page.select_option("#class-into", "Bee fly")
        page.click("text=Merge them")
        edit("=cat")
        page.click("#class-remove")
        page.click("#class-yes")
        expect(page.locator("#class-list b")).to_have_text(["Bee fly", "plastic"])
        assert list(map(saved(page, new).get, answers)) == ["plastic", "Bee fly", None] and fits(
            page
        )
        page.click("#classes-back")
        expect(page.locator("#choice-1 small")).to_have_text(MARKUP)
        expect(page.locator("#past b")).to_have_text(["Bee fly", "plastic"])


@needs_chromium
def test_a_target_that_is_out_of_reach_is_no_dead_end(tmp_path, page):
    pool, truth = blobs(1500, apart=1.5)
    project = begin(tmp_path / "p", pool, max_risk=0.03, budget=300)
    assert set(work(project, truth).kind) == {"teach"}
    with serving(project, finishes=True) as server:
        page.goto(server.url)
        expect(page.locator("#offers button").first).to_contain_text("could be automated")
        assert "--" not in page.inner_text("body") and fits(page)
        page.fill("#target", "0,1")
        expect(page.locator("#own-choice button:disabled")).to_contain_text("inputs are left")
        page.click("text=Ask for the checks all the same")
        shown(page)
        page.goto("about:blank")
        work(project, truth)
        page.goto(server.url)
        page.click("#notice-button")
        expect(page.locator("#course-title")).to_have_text("Not certified")
        expect(offer := page.locator("#offers button").first).to_contain_text("no more answers")
        assert "--" not in page.inner_text("body")
        target, share = re.search(
            r"at ([\d.]+)% error.* that (\d+)%", offer.inner_text(), re.S
        ).groups()
        offer.click()
        expect(page.locator("#notice")).to_contain_text(f"at most {target}% of the accepted")
        expect(page.locator("#notice")).to_contain_text(f"accepts about {share}%")
        with page.expect_download() as download:
            page.click("#tools a")
        assert download.value.path().read_bytes() == (project.path / "labels.csv").read_bytes()
    assert project.finish().metrics["certificate"]["max_risk"] == float(target) / 100
    assert "model" in set(pd.read_csv(project.path / "labels.csv").source)
