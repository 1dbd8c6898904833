"""The server's page, a run's report and an audit's page, in Chromium."""

import base64
import io
import shutil
import signal

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from keras_selcurr.report.pages import run_page
from keras_selcurr.report.views import predictions_view
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules.rule import Rule
from tests.deploy.test_server import png, serving
from tests.helpers import cli, digit_images, record_of, write_pictures
from tests.mixed import customers
from tests.workflows.test_mixed_tables import exported, trained

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH"),
]

PHONE = {"width": 375, "height": 700}
WHOLE_ROW = "Paste a row of your table, with or without its header."
ROW = [-0.5, 1.25, 23]
LONG = "a_class_with_a_very_long_name_" * 3
ANSWER = {"label": LONG, "probabilities": [0.993, 0.007], "confidence": 2.22}
PASSED_ON = ANSWER | {"accept": False, "foreign": False}


@pytest.fixture(scope="module")
def tab():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport=PHONE)
        tab.clock.install()
        yield tab


@pytest.fixture(scope="module")
def server(released):
    """Its model reads signal, noise and size, and answers high or low."""
    with serving(released / "vectors-onnx") as server:
        yield server


@pytest.fixture
def page(tab, server):
    visit(tab, server)
    yield tab
    tab.unroute_all()


def visit(page, server):
    page.goto(f"http://127.0.0.1:{server.port}/")
    expect(page.locator("#form")).to_be_visible()


def pretend(page, server, **about):
    """Have the page talk to a model with this description, which passes every input on."""
    about = server.ask("/about") | about
    page.route("**/about", lambda route: route.fulfill(json=about))
    page.route("**/*:predict*", lambda route: route.fulfill(json={"predictions": [PASSED_ON]}))
    page.reload()
    expect(
        page.locator({"image": "#drop", "table": "#row"}.get(about["kind"], "#form"))
    ).to_be_visible()


def test_the_page_names_the_column_for_which_a_row_is_passed_on(page, server):
    pretend(page, server, kind="table", inputs=[{"name": "Age", "kind": "number"}])
    reply = {"predictions": [PASSED_ON | {"foreign": True}], "unproven": "Age is empty"}
    page.route("**/*:predict?read", lambda route: route.fulfill(json=reply))
    page.click("#row button")
    expect(page.locator("#reason")).to_contain_text("but Age is empty")


def paste(page, field, text):
    page.get_by_label(field, exact=True).evaluate(
        """(field, text) => {
            const clipboardData = new DataTransfer(), how = { bubbles: true, cancelable: true };
            clipboardData.setData("text", text);
            field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, ...how }));
        }""",
        text,
    )


def test_a_pasted_row_fills_the_form_and_gets_predicts_answer(tab, made_once, few_trees):
    run, fresh = trained(made_once, True), customers(6, 1, with_text=True)
    fresh.loc[2, "Title"] += ', "and";\nmore'
    ways = [
        ("noise", lambda row: row.to_csv(index=False, header=False)),
        ("Title", lambda row: row.to_csv(index=False, header=False, sep="\t")),
        ("class", lambda row: row.iloc[:, ::-1].to_csv(sep=";", lineterminator="\r\n")),
        ("shop", lambda row: row.drop(columns="label").to_csv(index=False, header=False)),
        ("signed", lambda row: row.to_json(orient="records", date_format="iso")),
        (WHOLE_ROW, lambda row: row.iloc[0].to_string()),
    ]
    with serving(exported(made_once, run, "onnx")) as server:
        tab.goto(f"http://127.0.0.1:{server.port}/")
        for place, (field, write) in enumerate(ways):
            row = fresh[place : place + 1]
            with tab.expect_response("**/*:predict?read") as response:
                paste(tab, field, write(row))
            wanted, [got] = run.predict(row), response.value.json()["predictions"]
            assert (got["label"], got["accept"]) == (wanted.label[0], wanted.accept[0]), field
            assert got["confidence"] == pytest.approx(wanted.confidence[0], abs=1e-3)
            expect(tab.locator("#verdict")).to_be_in_viewport()
            day = row.signed.iloc[0]
            expect(tab.locator("#cells")).to_contain_text(f"Read as {day.day} {day:%B %Y}")
        assert fits_the_width(tab)

        paste(tab, "noise", "1,2,cook,4,5")
        expect_error(tab, "reads 7 values, and its table had 10, but the row has 5")
        tab.get_by_label("Title").fill("")
        paste(tab, "Title", sentence := "Good, bad, or else, who knows")
        expect(tab.get_by_label("Title")).to_have_value(sentence)
        assert "Read as" not in tab.inner_text("#cells")
        tab.get_by_label("class", exact=True).fill("astronaut")
        tab.get_by_label("Income (€)").press("Enter")
        expect(tab.locator("#cells")).to_contain_text("a category that the model does not know")
        expect(tab.locator("#verdict")).to_be_in_viewport()


def submit(page, text):
    page.fill("#text", text)
    page.click("#form button")


def sent(page, text):
    """The instance that the page makes of a text, once it has its answer."""
    with page.expect_request("**/*:predict*") as request:
        submit(page, text)
    expect(page.locator("#answer.accepted, #answer.passed")).to_be_visible()
    return request.value.post_data_json["instances"][0]


def read_as(page, text):
    """The values that the page says the server made of a row."""
    sent(page, text)
    return list(map(float, page.locator("#values td + td").all_text_contents()))


def expect_error(page, words):
    expect(page.locator("#answer.error #reason")).to_contain_text(words)


def fits_the_width(page):
    """Neither the page nor any table in it has to be scrolled sideways."""
    boxes = page.locator("html, .scroll")
    return boxes.evaluate_all("all => all.every((box) => box.scrollWidth <= box.clientWidth)")


def test_a_row_is_read_as_tables_and_people_write_it(page):
    for text in (
        "-0.5, 1.25, 23\n",
        "-0.5,1.25,23,low",
        '"High"\t-0.5\t1.25\t23',
        "-0,5;1,25;23;",
        '"-0,5","125%",2.3e1',
        "[-0.5  1.25\n 23. ]",
        "id,Size,label,noise,signal\n7,23,low,1.25,-0.5",
    ):
        assert read_as(page, text) == ROW, text
    assert read_as(page, "TRUE,false,1.234") == [1, 0, 1.234]


def test_what_is_wrong_with_a_row_is_named(page):
    for text, words in (
        ("-0.5\t\t23", "noise is missing"),
        ("-0.5\t\t23\tlow", "noise is missing"),
        ("\t1.25\t23", "signal is missing"),
        ("-0.5,1.25,,low", "size is missing"),
        ("-0.5\t\t1.25\t23", "reads 3 values, but the row has 4"),
        ("-0.5,1.25,low", "size must be a number, got 'low'"),
        ("-0.5,<b>NA,23", "noise must be a number, got '<b>NA'"),
        ("1,234;5;6", "thousands or decimals"),
        ("1,2,3\n4,5,6", "one row at a time"),
        ("signal,noise\n1,2", "lacks the column size"),
    ):
        submit(page, text)
        expect_error(page, words)


def test_an_abstention_shows_no_probability_that_contradicts_it(page, server):
    pretend(page, server, kind="text", features=None, classes=[LONG, "b"], threshold=2.8)
    assert sent(page, "why was my payment declined") == "why was my payment declined"
    shown = page.inner_text("#answer")
    assert f"best guess is {LONG}" in shown and "%" not in shown and "2.22" not in shown
    page.click("#details summary")
    assert "is 2.22, and an answer is accepted from 2.8 up" in page.inner_text("#answer")
    assert "99.3%" in page.inner_text("#answer") and fits_the_width(page)


def test_each_picture_is_sent_and_named(page, server):
    def pick(name, content):
        with page.expect_file_chooser() as chooser:
            page.click("text=Choose a picture")
        chooser.value.set_files({"name": name, "mimeType": "image/png", "buffer": content})

    pretend(page, server, kind="image", features=None, classes=[LONG, "b"])
    first = png(np.zeros((8, 8), np.uint8), (900, 90))
    dropped = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['b'], 'b.png')); return d }"
    )
    for name, content in (("a.png", first), ("b.png", b"b"), ("a.png", first)):
        with page.expect_request("**/*:predict*") as request:
            if name == "a.png":
                pick(name, content)
            else:
                page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
        assert base64.b64decode(request.value.post_data_json["instances"][0]["b64"]) == content
        expect(page.locator("#answer.passed")).to_be_visible()
        # A browser reports no change when it is given the file that it still holds.
        assert (page.inner_text("#filename"), page.input_value("#file")) == (name, "")
    expect(page.locator("#picture")).to_be_visible()
    assert fits_the_width(page)

    colour = "(box) => getComputedStyle(box).borderLeftColor"
    of_abstention = page.locator("#answer").evaluate(colour)
    refusal = {"error": "Instance 0 cannot be read: it is none of JPEG, PNG."}
    page.route("**/*:predict*", lambda route: route.fulfill(status=400, json=refusal))
    pick("notes.txt", b"hello")
    expect_error(page, "notes.txt cannot be read")
    assert page.locator("#answer").evaluate(colour) != of_abstention
    expect(page.locator("#picture")).to_be_hidden()


def test_a_picture_is_shown_as_it_was_read_until_the_model_changes(tab, digits_onnx, server):
    Image.fromarray(digit_images()[0][0]).save(stream := io.BytesIO(), "TIFF")
    with serving(digits_onnx) as own:
        tab.goto(f"http://127.0.0.1:{own.port}/")
        expect(tab.locator("#drop")).to_be_visible()
        file = {"name": "0.tiff", "mimeType": "image/tiff", "buffer": stream.getvalue()}
        tab.set_input_files("#file", file)
        verdict, picture = tab.locator("#answer.accepted, #answer.passed"), tab.locator("#picture")
        expect(verdict).to_be_visible()
        expect(picture).to_have_js_property("naturalWidth", 8)
        picture.drag_to(tab.locator("#drop"))
        assert verdict.is_visible() and picture.is_visible()

        about = server.ask("/about")
        tab.route("**/about", lambda route: route.fulfill(json=about))
        tab.set_input_files("#file", file)
        expect_error(tab, "another model now")
        assert picture.is_hidden() and tab.locator("#form").is_visible()
        tab.unroute_all()


def test_a_server_that_is_slow_and_then_stops(tab, released):
    with serving(released / "vectors-onnx") as server:
        visit(tab, server)
        sent(tab, "1,2,23")
        server.process.send_signal(signal.SIGSTOP)
        tab.fill("#text", "3,2,23")
        expect(tab.locator("#answer")).to_be_hidden()
        tab.click("#form button")
        expect(tab.locator("#answer")).to_have_text("Waiting for the server…", use_inner_text=True)
        tab.clock.fast_forward(30_000)
        expect_error(tab, "has not answered in 30 seconds")
        tab.click("#form button")
        expect(tab.locator("#answer.waiting")).to_be_visible()
        server.process.send_signal(signal.SIGCONT)
        expect(tab.locator("#answer.accepted, #answer.passed")).to_be_visible()
    submit(tab, "4,2,23")
    expect_error(tab, "cannot be reached. Check that selcurr-keras serve is still running")


def test_a_report_on_a_phone_gives_each_rate_its_count(tab):
    """One of the rare class's three answers is accepted."""
    labels, sureness = np.repeat([0, 1], [1200, 3]), np.append(np.full(1201, 5), [1, 1])
    p = Predictions.from_logits([LONG, "rare"], labels, sureness[:, None] * np.eye(2)[labels])
    about = record_of(p, threshold=0.9)
    tab.goto("about:blank")
    tab.set_content(run_page(predictions_view("run", about, p, evaluate(p, Rule(0.9)), {})))
    tab.click("summary")
    for row in tab.locator(".classes tr", has_text="rare").all():
        assert " ".join(row.inner_text().split()).startswith(
            "rare 3 33.3% 0.0% 0 of 1 0.0% to 97.5%"
        )
    assert tab.locator(".classes tr", has_text="rare").count() == 2 and fits_the_width(tab)


def audit_page(tab, data, *flags):
    report = data.with_name("audit.html")
    cli("audit", "--data", data, "--out", report.with_suffix(".csv"), "--report", report, *flags)
    tab.goto(report.as_uri())


def test_an_audit_of_pictures_on_a_phone(tab, tmp_path):
    folder = write_pictures(tmp_path / "pictures")
    shutil.copy(folder / "cat/0.png", folder / f"dog/{LONG}.png")
    audit_page(tab, folder, "--set", "data.image_size=120")
    assert "move its file to the folder of the right class" in tab.inner_text("body")
    name = tab.locator("figure small").first
    size, colour = name.evaluate(
        "(e) => (({fontSize, color}) => [fontSize, color])(getComputedStyle(e))"
    )
    light = ((np.array(colour[4:-1].split(","), float) / 255 + 0.055) / 1.055) ** 2.4
    contrast = 1.05 / (light @ [0.2126, 0.7152, 0.0722] + 0.05)  # WCAG's, on white
    assert float(size.removesuffix("px")) >= 14 and contrast >= 4.5 and fits_the_width(tab)
    picture, widths = tab.locator("figure img").first, []
    for close in (lambda: tab.mouse.click(9, 9), lambda: tab.keyboard.press("Escape")):
        for step in (picture.click, close):
            step()
            widths.append(picture.bounding_box()["width"])
    assert widths[:2] == widths[2:] and widths[0] == PHONE["width"] > 2 * widths[1]
    assert picture.evaluate("(e) => e.naturalWidth") == 120


def test_an_audit_of_a_table_says_which_row_to_correct(tab, tmp_path):
    x = np.append(np.arange(30), 0)
    table = pd.DataFrame({"x": x, "y": x % 7, "label": ["a"] * 15 + ["b"] * 16})
    table.to_csv(tmp_path / "t.csv", index=False)
    audit_page(tab, tmp_path / "t.csv")
    shown = tab.inner_text("body")
    assert "t.csv, line 2\n" in shown and "t.csv, line 32\n" in shown and fits_the_width(tab)
