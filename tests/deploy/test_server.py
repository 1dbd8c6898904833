"""`serve`, on loopback. The replies' shapes are those of TensorFlow Serving's REST API page."""

import asyncio
import base64
import contextlib
import gzip
import http.client
import io
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import uvicorn
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from keras_selcurr import InputError, limits
from keras_selcurr.data.readers import reader_of
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.server.app import Service
from keras_selcurr.deploy.server.batching import Batcher
from keras_selcurr.deploy.server.protocol import PredictRequest
from keras_selcurr.deploy.server.versions import LatestVersion
from keras_selcurr.runs.facts import Facts, Features
from keras_selcurr.workflows.monitor import monitor
from tests.deploy.conftest import SCRIPT
from tests.helpers import cli, digit_images, without_tensorflow
from tests.test_limits import png_claiming
from tests.text_preset import sentences

X = digit_images()[0]
PREDICT = "/v1/models/m:predict"


class Server:
    def __init__(self, port, process=None):
        self.port, self.process = port, process

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def ask(self, path, body=None, status=200, **headers):
        with self.connect() as connection:
            body = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, body, headers)
            reply = connection.getresponse()
            content = reply.read().decode()
        assert reply.status == status, content
        return json.loads(content) if reply.headers["content-type"].endswith("json") else content

    def metrics(self):
        families = text_string_to_metric_families(self.ask("/monitoring/prometheus/metrics"))
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    @contextlib.contextmanager
    def begun(self, size):
        """A request whose body is still to come."""
        with self.connect() as connection:
            connection.putrequest("POST", PREDICT)
            connection.putheader("Content-Length", size)
            connection.endheaders()
            yield connection


@contextlib.contextmanager
def serving(folder, *flags, **lowered):
    """With any limits `lowered`."""
    line = without_tensorflow("serve", folder, "--port", 0, "--name", "m", *flags)
    line[1] = f"from keras_selcurr import limits; vars(limits).update({lowered}); {line[1]}"
    with subprocess.Popen([sys.executable, *line], stdout=subprocess.PIPE, text=True) as process:
        try:
            port = re.search(r"http://127.0.0.1:(\d+)/", process.stdout.readline())[1]
            yield Server(int(port), process)
        finally:
            process.kill()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def encoded(*files):
    instances = [{"image_bytes": {"b64": base64.b64encode(file).decode()}} for file in files]
    return {"signature_name": "encoded", "instances": instances}


def png(image, size):
    Image.fromarray(image).convert("RGB").resize(size).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


@pytest.fixture(scope="module")
def texts(texts_onnx, tmp_path_factory):
    log = tmp_path_factory.mktemp("log") / "log.csv"
    with serving(texts_onnx, "--log", log) as server:
        server.log = log
        yield server


@pytest.fixture(scope="module")
def digits(digits_onnx):
    with serving(digits_onnx) as server:
        yield server


def test_rows_and_columns_with_and_without_names(texts, texts_run):
    given = ["good", "the film was bad"]
    rows = texts.ask(PREDICT, {"instances": given})["predictions"]
    expected = texts_run.predict(given)
    for name in ("label", "accept", "foreign"):
        assert [row[name] for row in rows] == getattr(expected, name).tolist()
    for name in ("probabilities", "confidence"):
        np.testing.assert_allclose([row[name] for row in rows], getattr(expected, name), 1e-2, 1e-4)
    named = [{"text": "good"}, {"text": {"b64": base64.b64encode(given[1].encode()).decode()}}]
    assert texts.ask("/v1/models/m/versions/1:predict", {"instances": named})["predictions"] == rows
    columns = {"outputs": {name: [row[name] for row in rows] for name in rows[0]}}
    assert texts.ask(PREDICT, {"inputs": given, "signature_name": ""}) == columns
    assert texts.ask(PREDICT, {"inputs": {"text": given}}) == columns


@pytest.mark.parametrize(
    "instance, text",
    [
        (b'{"b64": "aGk="}', "hi"),
        (b'{"text": {"b64": "aGk"}}', "hi"),
        (b'{"b64": "YQ"}', "a"),
        (b'{"b64": "YT8_Pj4-"}', "a??>>>"),
        (rb'"good \ud83d"', "good \ufffd"),
        (rb'"\uDE00\ud83d\ud83d\ude00 \\ud83d"', "\ufffd\ufffd😀 \\ud83d"),
        (b'"good \xed\xa0\xbd"', "good \ufffd"),
    ],
)
def test_a_text_is_answered_and_logged_however_it_is_encoded(texts, instance, text):
    expected = texts.ask(PREDICT, {"instances": [text]})
    assert texts.ask(PREDICT, b'{"instances": [%s]}' % instance) == expected
    texts.ask("/health")  # the log is written just after the reply
    assert pd.read_csv(texts.log).input.tolist()[-2:] == [text, text]


def test_a_gzip_body_is_held_to_the_limit_once_it_is_unpacked(texts):
    body, marked = b'{"instances": ["good"]}', {"Content-Encoding": "gzip"}
    expected, packed = texts.ask(PREDICT, body), gzip.compress(body)
    fitting = body.ljust(limits.REQUEST_BYTES)
    for whole in (packed, packed + gzip.compress(b" "), gzip.compress(fitting, 1)):
        assert texts.ask(PREDICT, whole, **marked) == expected
    assert "16 MB" in texts.ask(PREDICT, gzip.compress(fitting + b" ", 1), 413, **marked)["error"]
    for broken in (body, packed[:-3], packed[:12] + bytes(20)):
        assert "cannot be unpacked" in texts.ask(PREDICT, broken, 400, **marked)["error"]
    assert "gzip, got br" in texts.ask(PREDICT, body, 415, **{"Content-Encoding": "br"})["error"]


def test_a_long_request_keeps_its_order(texts, texts_onnx):
    given = [text for text, _ in sentences(300)]
    got = texts.ask(PREDICT, {"inputs": given})["outputs"]["confidence"]
    expected = Location.of(texts_onnx).load().answer(given).confidence
    np.testing.assert_allclose(got, expected, 1e-2, 1e-2)


def test_the_work_of_clients_that_hang_up_is_dropped(texts_onnx):
    def held(items):
        sizes.append(len(items))
        assert resumed.wait(60)
        return run(items)

    def in_hand():
        return server.metrics()[("selcurr_queue_length",)]

    latest, sizes, resumed = LatestVersion(texts_onnx), [], threading.Event()
    model = latest.version.model
    run, model.run, model.at_once = model.run, held, 1
    running = uvicorn.Server(uvicorn.Config(Service("m", latest).app(), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        server = Server(listener.getsockname()[1])
        pool.submit(running.run, [listener])
        try:
            with contextlib.ExitStack() as clients:
                for _ in range(4):
                    body = json.dumps({"instances": ["good"] * 1024})
                    clients.enter_context(server.connect()).request("POST", PREDICT, body)
                until(lambda: sizes and in_hand() == 4096)
            until(lambda: in_hand() == 0)
            resumed.set()
            server.ask(PREDICT, {"instances": ["good"]})
            assert sizes == [128, 1] and server.metrics()["selcurr_requests_total", "499"] == 4
        finally:
            resumed.set()
            running.should_exit = True


def test_on_loopback_only_names_of_loopback_are_answered(digits):
    for host in ("localhost", f"localhost:{digits.port}", "127.0.0.1:80", f"[::1]:{digits.port}"):
        digits.ask("/about", Host=host)
    for host in (f"shop.example:{digits.port}", "localhost.shop.example", "127.0.0.1.example"):
        for path, body in (("/about", None), (PREDICT, {"instances": X[:1, ..., None].tolist()})):
            assert digits.ask(path, body, status=400, Host=host) == "Invalid host header"


def test_pictures_as_pixels_and_as_files(digits, digits_run):
    files = [png(X[3], (8, 8)), png(X[4], (50, 31))]
    expected = digits_run.predict([Image.open(io.BytesIO(file)) for file in files]).confidence
    rows = digits.ask(PREDICT, encoded(*files))["predictions"]
    assert [row["confidence"] for row in rows] == pytest.approx(expected, abs=1e-3)
    [row] = digits.ask(PREDICT, {"instances": X[3:4, ..., None].tolist()})["predictions"]
    assert row["confidence"] == pytest.approx(expected[0], abs=1e-3)


def test_status_and_metadata_are_those_of_the_saved_model(digits, digits_run):
    from google.protobuf.json_format import ParseDict
    from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

    fine = {
        "version": "1",
        "state": "AVAILABLE",
        "status": {"error_code": "OK", "error_message": ""},
    }
    assert digits.ask("/v1/models/m") == {"model_version_status": [fine]}
    reply = digits.ask("/v1/models/m/versions/1/metadata")
    assert reply["model_spec"] == {"name": "m", "signature_name": "", "version": "1"}
    graph = (digits_run.path / "saved_model/saved_model.pb").read_bytes()
    theirs = saved_model_pb2.SavedModel.FromString(graph).meta_graphs[0].signature_def

    def described(signature):
        tensors = {**signature.inputs, **signature.outputs}
        return signature.method_name, {k: (t.dtype, t.tensor_shape) for k, t in tensors.items()}

    for name in ("serving_default", "encoded"):
        ours = reply["metadata"]["signature_def"]["signature_def"][name]
        assert described(ParseDict(ours, meta_graph_pb2.SignatureDef())) == described(theirs[name])
    for path in ("/v1/models/other", "/v1/models/m/versions/2", "/nothing"):
        assert digits.ask(path, status=404)["error"]


@pytest.mark.parametrize(
    "body, status, words",
    [
        ("{", 400, "not JSON"),
        ("[" * 100_000, 400, "not JSON"),
        (b'{"instances": ["caf\xe9"]}', 400, "not JSON"),
        ("[]", 400, "either"),
        ({"instances": ["a"], "inputs": ["a"]}, 400, "either"),
        ({"instances": []}, 400, "at least one"),
        ({"instances": "good"}, 400, "must be a list"),
        ({"instances": ["a", None]}, 400, "Instance 1"),
        ({"instances": [{"url": "a"}]}, 400, "one input is text"),
        ({"instances": [{"b64": "?"}]}, 400, "Instance 0"),
        ({"instances": ["a"], "signature_name": []}, 400, "no signature"),
        ({"instances": ["a" * (limits.TEXT_CHARACTERS + 1)]}, 400, "1,000,000 characters"),
        ({"instances": ["a"] * (limits.REQUEST_INSTANCES + 1)}, 413, "1,024 instances"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_gets_its_cause(texts, body, status, words):
    assert words in texts.ask(PREDICT, body, status)["error"]
    assert texts.metrics()[("selcurr_queue_length",)] == 0


def test_bad_pictures_and_names_of_files(digits, tmp_path):
    (path := tmp_path / "3.png").write_bytes(file := png(X[3], (8, 8)))
    for body, status, words in (
        ({"instances": [str(path)]}, 400, "numbers of shape [height, width, 1]"),
        ({"instances": [str(path)], "signature_name": "encoded"}, 400, "base64"),
        ({"instances": [[[[0.5]]]]}, 400, "whole numbers"),
        ({"instances": [[[[256]]]]}, 400, "0 to 255"),
        ({"instances": [[[[1]], [[1], [2]]]]}, 400, "shape"),
        (encoded(file, file[:60]), 400, "Instance 1"),
        (encoded(*[png_claiming(6000)] * 2), 413, "64,000,000 pixels"),
    ):
        assert words in digits.ask(PREDICT, body, status)["error"]


def test_vectors_may_be_nan_and_their_confidence_infinite():
    reader = reader_of(Facts(kind="vector", classes=["a"], features=Features(count=2)))
    question = PredictRequest.parse(b'{"instances": [[NaN, 1e99], {"features": [1, 2.5]}]}', reader)
    np.testing.assert_array_equal(question.inputs(), [[np.nan, np.inf], [1, 2.5]])
    assert b":-Infinity}" in question.reply({"confidence": np.float32([-np.inf, 0])})
    for row in ([1], [1, "2"], [1, [2]], [1, None], [1, 10**400]):
        with pytest.raises(InputError, match="Instance 0"):
            PredictRequest(
                "instances", *reader.signatures["serving_default"], [row], reader
            ).inputs()


def test_true_is_a_feature_and_a_bad_one_is_named():
    features = Features(count=2, names=["age", "member"])
    reader = reader_of(Facts(kind="vector", classes=["a"], features=features))
    question = PredictRequest.parse(b'{"instances": [[3, true], [false, false]]}', reader)
    np.testing.assert_array_equal(question.inputs(), [[3, 1], [0, 0]])
    with pytest.raises(InputError, match="Instance 0 .*member must be a number, got null"):
        PredictRequest.parse(b'{"instances": [[3, null]]}', reader).inputs()


@pytest.mark.slow
def test_limits_on_size_queue_and_time(texts_onnx):
    with serving(texts_onnx, QUEUE_INSTANCES=3, REQUEST_BYTES=1000, REQUEST_SECONDS=2) as server:
        with server.begun(10**9) as request:
            assert request.getresponse().status == 413
        server.ask(PREDICT, iter([b" " * 600] * 2), 413)  # in chunks, with no length
        server.ask(PREDICT, b" " * 2**25, 413, Connection="close")  # as urllib sends it
        with server.begun(10) as slow:
            until(lambda: server.metrics()[("selcurr_queue_length",)] == 1)
            assert "queue is full" in server.ask(PREDICT, {"instances": ["a"] * 3}, 503)["error"]
            server.ask(PREDICT, {"instances": ["a"] * 2})
            assert slow.getresponse().status == 408
        server.ask(PREDICT, {"instances": ["a"] * 3})


def test_requests_run_together_and_one_fails_alone():
    def run(items):
        return {"inverse": np.array([1 / item for item in items])}

    async def ask():
        batcher = Batcher(sizes.append)
        first = await asyncio.gather(*(batcher.run(model, items) for items in ([1], [2, 4], [5])))
        second = (batcher.run(model, items) for items in ([1], [0], [2]))
        return [*first, *await asyncio.gather(*second, return_exceptions=True)]

    model = types.SimpleNamespace(run=run, at_once=1, reader=types.SimpleNamespace(batch_size=4))
    sizes = []
    replies = asyncio.run(ask())
    assert isinstance(replies.pop(4), ZeroDivisionError) and sizes == [4, 1, 1]
    assert [each["inverse"].tolist() for each in replies] == [[1], [0.5, 0.25], [0.2], [1], [0.5]]


@pytest.mark.slow
def test_versions_change_under_load_and_sigterm_finishes_the_work(texts_run, texts_onnx, tmp_path):
    base, log, done = tmp_path / "model", tmp_path / "log.csv", threading.Event()
    shutil.copytree(texts_onnx, base / "9")
    newer = texts_run.export(tmp_path / "new", format="onnx", int8=True)
    given = sorted({"=good", *(text for text, _ in sentences(60))})
    expected = {
        version: Location.of(folder).load().answer(given).confidence
        for version, folder in (("9", texts_onnx), ("10", newer))
    }

    def client(place):
        seen = []
        with server.connect() as connection:
            while not done.is_set() or seen[-1:] != ["10"]:
                place = (place + 1) % len(given)
                connection.request("POST", PREDICT, json.dumps({"instances": [given[place]]}))
                reply = connection.getresponse()
                seen.append(reply.headers["X-Model-Version"])
                confidence = json.load(reply)["predictions"][0]["confidence"]
                assert confidence == pytest.approx(expected[seen[-1]][place], abs=2e-2)
                time.sleep(0.01)
        return seen

    with ThreadPoolExecutor(8) as pool, serving(base, "--log", log) as server:
        clients = [pool.submit(client, 5 * number) for number in range(8)]
        whole = (file := newer / "model.onnx").read_bytes()
        file.write_bytes(whole[:100])  # as if it were still being copied
        newer.rename(base / "10")
        time.sleep(1.5)
        assert server.ask("/health")["version"] == 9
        (base / "10/model.onnx").write_bytes(whole)
        until(lambda: server.ask("/health")["version"] == 10)
        done.set()
        seen = [version for each in clients for version in each.result(60)]
        metrics = server.metrics()
        assert metrics["selcurr_requests_total", "200"] == len(seen) and "9" in seen
        assert (
            metrics[("selcurr_batch_size_count",)]
            < metrics[("selcurr_batch_size_sum",)]
            == len(seen)
        )

        with server.begun(len(body := b'{"instances": ["=good"]}')) as last:
            until(lambda: server.metrics()[("selcurr_queue_length",)] == 1)
            server.process.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            last.send(body)
            assert last.getresponse().status == 200
        assert server.process.wait(60) == 0

    table = pd.read_csv(log)
    assert len(table) == len(seen) + 1 and table.input.iloc[-1] == "'=good"
    for folder, rows in ((base, seen.count("10") + 1), (base / "9", seen.count("9"))):
        assert monitor(folder, log).figures.rows == rows


def test_a_run_is_served_anew_after_a_calibration(run_copy):
    latest = LatestVersion(run_copy.path)
    assert not latest._refresh()
    threshold = run_copy.calibrate(coverage=0.3)["threshold"]
    assert latest._refresh() and latest.version.model.about.threshold == threshold


def test_what_keeps_it_from_starting(digits_onnx, tmp_path):
    (tmp_path / "data.csv").write_text("text,label\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, words in (
            (["--port", taken.getsockname()[1]], "cannot listen"),
            (["--name", "a/b"], "no / or :"),
            (["--port", 0, "--log", tmp_path / "data.csv"], "has others"),
        ):
            assert words in cli("serve", digits_onnx, *flags, status=2).stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page(texts, digits):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{texts.port}/")
        page.fill("#text", "the film was good")
        page.click("#form button")
        expect(page.locator("#verdict")).to_have_text(f"Accepted: {SCRIPT}")
        assert page.title() == "m, version 1" and page.locator("script").count() == 1
        page.goto(f"http://127.0.0.1:{digits.port}/")
        expect(page.locator("#drop")).to_be_visible()
        for content, words in (
            (png(X[0] * 0, (9, 9)), "unlike the examples"),
            (b"?", "none of JPEG"),
        ):
            page.set_input_files("#file", {"name": "a", "mimeType": "image/png", "buffer": content})
            expect(page.locator("#reason")).to_contain_text(words)
