"""Several people on one project, with late, repeated and lost messages."""

import contextlib
import random

import pandas as pd
import pytest
from playwright.sync_api import expect

from keras_selcurr import InputError
from tests.labelling.pages import changing, needs_chromium, press, saved, serving, shown, stored
from tests.labelling.pools import CLASSES, blobs

pytestmark = pytest.mark.slow


def test_a_late_or_repeated_answer_replaces_no_other(new):
    with serving(new) as server:
        question = server.questions()[0]
        example, first = question["example"], changing(question)
        for _ in range(2):  # the first reply was lost
            server.post("answer", **first, label="ant")
        late = server.post("answer", "two", 409, **changing(question), label=None)
        assert "meanwhile, as ant" in late["error"]
        server.post("answer", "two", **changing(server.post("past")[0]), label="=cat")
        server.post("answer", status=409, **first, label="ant")
        server.post("undo", status=409, **changing(question | first))
    assert stored(new) == {example: "=cat"}
    sheet = pd.DataFrame({"example": [example], "truth": "ant", "kind": "teach"})
    with pytest.raises(InputError, match="other answers on the page"):
        new.answer(sheet)
    new.answer(sheet.drop(columns="kind"))
    assert stored(new) == {example: "ant"}


@needs_chromium
def test_a_forgotten_page_gives_up_the_last_check_and_a_late_one_is_told(ready, open_page):
    forgotten, other = open_page(), open_page()
    with serving(ready) as server:
        server.post("undo", **changing(server.post("past")[0]))
        server.post("leave")
        forgotten.goto(server.url)
        example = shown(forgotten)
        other.goto(server.url)
        expect(other.locator("#notice")).to_contain_text("Other pages have the last checks")
        forgotten.clock.fast_forward(61_000)
        assert shown(other) == example
        forgotten.context.set_offline(True)
        press(other, "2")
        assert saved(other, ready)[example] == CLASSES[1]
        press(forgotten, "ArrowRight")
        expect(forgotten.locator("#saved")).to_have_text("Cut off")
        forgotten.context.set_offline(False)
        expect(forgotten.locator("#alert")).to_contain_text(f"meanwhile, as {CLASSES[1]}")
        expect(forgotten.locator("#saved")).to_have_text("Not saved")
    assert stored(ready)[example] == CLASSES[1]


@needs_chromium
def test_a_slow_reply_is_explained(new, page):
    with serving(new) as server:
        page.goto(server.url)
        shown(page)
        held = []
        page.route("**/answer", lambda route: held.append(route))
        press(page, "1")
        expect(page.locator("#alert")).to_be_visible()
        assert page.inner_text("#saved") == "Saving…"
        held[0].continue_()
        assert saved(page, new)


@needs_chromium
def test_two_pages_store_each_confirmed_answer_for_the_input_that_was_shown(new, open_page):
    """The input is known by its cells, so nothing that the page calls it is taken on trust."""
    pool, choose = blobs(1200)[0], random.Random(0)
    rows = {tuple(map(float, cells)): str(row) for row, cells in enumerate(pool.to_numpy())}
    pages, wanted, counts = [open_page(), open_page()], {}, dict[str, int]()
    undoable, offline, losing = {page: [] for page in pages}, set(), set()

    def lose_reply(route):
        """Let an answer reach the server, and now and then lose its reply."""
        if (page := route.request.frame.page) in losing:
            losing.remove(page)
            with contextlib.suppress(Exception):  # the server may be down
                route.fetch()
            route.abort()
        else:
            route.fallback()

    def settle(page):
        if page not in offline:
            page.clock.run_for(1000)
            expect(page.locator("#saved")).to_have_text("✓ Saved")

    with contextlib.ExitStack() as servers:
        server = servers.enter_context(serving(new))
        for page in pages:
            page.route("**/answer", lose_reply)
            page.goto(server.url)
            shown(page)
        steps = ["answer"] * 30 + ["skip", "undo", "offline", "lose"] * 4 + ["pause", "restart"] * 2
        for step in choose.sample(steps, len(steps)):
            page = choose.choice(pages)
            if step in ("answer", "skip", "lose"):
                if page in offline and page.locator("#question").is_hidden():
                    continue  # it has answered all that it held
                shown(page)
                page.clock.run_for(1000)
                row = rows[tuple(map(float, page.locator("dd").all_inner_texts()))]
                losing.update([page] if step == "lose" else [])
                key = choose.randrange(3)
                page.keyboard.press("ArrowRight" if step == "skip" else str(key + 1))
                assert row not in wanted
                wanted[row] = None if step == "skip" else CLASSES[key]
                undoable[page].append(row)
            elif step == "undo" and undoable[page]:
                press(page, "ArrowLeft")
                del wanted[undoable[page].pop()]
            elif step == "offline":
                offline ^= {page}
                page.context.set_offline(page in offline)
            elif step == "pause" and page not in offline:
                with page.expect_response(lambda reply: reply.request.post_data_json["idle"]):
                    page.clock.fast_forward(61_000)
                with page.expect_response(lambda reply: not reply.request.post_data_json["idle"]):
                    page.keyboard.press("Shift")
            elif step == "restart":
                servers.close()
                server = servers.enter_context(serving(new, server.port))
            settle(page)
            counts[step] = counts.get(step, 0) + 1
        offline.clear()
        for page in pages:
            page.context.set_offline(False)
            settle(page)
    assert len(counts) == 7 and len(wanted) > 15
    assert stored(new) == {row: label for row, label in wanted.items() if label}
    assert new.status["answers"] == len(wanted)
