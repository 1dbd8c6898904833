"""The routes."""

import asyncio
import contextlib
import importlib.resources
import json
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import prometheus_client
from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from keras_selcurr.data.pictures import thumbnail
from keras_selcurr.data.readers.pasted import pasted_row
from keras_selcurr.data.readers.rows import RowReader
from keras_selcurr.deploy.server import protocol
from keras_selcurr.deploy.server.admission import (
    EarlyRefusal,
    Load,
    Ticket,
    gunzip,
    is_gzipped,
    while_connected,
)
from keras_selcurr.deploy.server.batching import Batcher
from keras_selcurr.deploy.server.protocol import PredictRequest, Refusal
from keras_selcurr.deploy.server.records import AnswerLog, ServerMetrics, logged_names, whole_inputs
from keras_selcurr.deploy.server.versions import LatestVersion, Version
from keras_selcurr.environment import cores
from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn
from keras_selcurr.report.promises import promises
from keras_selcurr.report.text import steered
from keras_selcurr.selection.answers import CHECK, UNPROVEN, check_marks

_JSON = "application/json"
_PICTURE_SIDE = 480
_SMALL_BODY = 4096  # quicker to read than to hand to a thread
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; img-src blob: data:; "
    "connect-src 'self'; frame-ancestors 'none'"
)


class Service:
    def __init__(
        self,
        name: str,
        latest: LatestVersion,
        log: AnswerLog | None = None,
        check_share: float | None = None,
    ) -> None:
        self._check_share = check_share
        self._name, self._latest, self._log, self._load = name, latest, log, Load()
        self._metrics = ServerMetrics(
            lambda: latest.version.number,
            lambda: self._load.instances,
            lambda: log.lost if log else 0,
        )
        self._batcher = Batcher(self._metrics.batches.observe)
        self._readers = ThreadPoolExecutor(cores())  # each may hold a request's decoded pictures

    def app(self) -> Starlette:
        routes = []
        for model in ("/v1/models/{name}", "/v1/models/{name}/versions/{version:int}"):
            routes += [
                Route(f"{model}:predict", self._predict, methods=["POST"]),
                Route(model, self._status),
                Route(f"{model}/metadata", self._metadata),
            ]
        routes += [
            Route("/", _static("page.html", HTMLResponse.media_type)),
            Route("/page.js", _static("page.js", "text/javascript")),
            Route("/about", self._about),
            Route("/row", self._pasted, methods=["POST"]),
            Route("/health", self._health),
            Route("/metrics", self._prometheus),
            Route("/monitoring/prometheus/metrics", self._prometheus),
        ]
        handlers: Any = dict.fromkeys((Refusal, HTTPException), self._refused)
        return Starlette(routes=routes, exception_handlers=handlers, lifespan=self._following)

    @contextlib.asynccontextmanager
    async def _following(self, _: Starlette) -> AsyncIterator[None]:
        task = asyncio.create_task(self._latest.follow())
        yield
        task.cancel()

    def _version(self, request: Request) -> Version:
        version, asked = self._latest.version, request.path_params
        if asked["name"] != self._name or asked.get("version", version.number) != version.number:
            raise Refusal(404, f"This server has only version {version.number} of {self._name}.")
        return version

    async def _predict(self, request: Request) -> Response:
        began, ticket = time.perf_counter(), Ticket(self._load)
        try:
            with ticket:
                version, body = self._version(request), await ticket.body(request)
                work = self._answer(request, ticket, version, body)
                response = await while_connected(request, work)
            self._metrics.seconds.observe(time.perf_counter() - began)
        except (Refusal, InputError) as error:
            response = _error(error.status if isinstance(error, Refusal) else 400, str(error))
        except Exception as error:
            warn(f"A request failed: {error!r:.500}")
            response = _error(500, "The model failed on this request. The server's log says why.")
        self._metrics.requests.labels(response.status_code).inc()
        if ticket.is_unread:
            return EarlyRefusal(response.body, response.status_code, response.headers)
        return response

    async def _answer(
        self, request: Request, ticket: Ticket, version: Version, body: bytes
    ) -> Response:
        model = version.model
        if is_gzipped(request):
            packed, body = len(body), await asyncio.wrap_future(self._readers.submit(gunzip, body))
            ticket.take(size=max(0, len(body) - packed))

        async def read(work: Callable[[], Any]) -> Any:
            if len(body) < _SMALL_BODY and not model.reader.is_slow_to_read:
                return work()
            return await asyncio.wrap_future(self._readers.submit(work))

        question: PredictRequest = await read(lambda: PredictRequest.parse(body, model.reader))
        ticket.take(instances=len(question.instances) - 1)

        # The page shows how a row or a picture was read, and names a row's blanks.
        is_shown = "read" in request.query_params

        def prepare() -> tuple[list[str | int], list[Any], dict[str, Any]]:
            inputs = question.inputs()  # decoded pictures must not wait in the queue
            more: dict[str, Any] = {}
            if is_shown and isinstance(model.reader, RowReader):
                more["read"] = list(model.reader.as_read(inputs[0]).items())
                more[UNPROVEN] = model.unproven(inputs[0])
            elif is_shown and model.reader.facts.kind == "image":
                more["read"] = thumbnail(inputs[0], _PICTURE_SIDE, "JPEG")
            is_whole = self._log and self._check_share
            names = whole_inputs(inputs, question.rows()) if is_whole else logged_names(inputs)
            return names, list(model.prepare(inputs)), more

        names, items, more = await read(prepare)
        outputs = await self._batcher.run(model, items)
        if self._check_share:
            outputs[CHECK] = check_marks(len(items), self._check_share)
        self._metrics.count(outputs)
        if self._log:
            tag = request.headers.get("x-request-id", "")
            self._log.add(version.number, tag, names, outputs)
        headers = {"X-Model-Version": str(version.number)}
        return Response(question.reply(outputs, **more), headers=headers, media_type=_JSON)

    async def _pasted(self, request: Request) -> Response:
        """Find the cells in a text that was pasted on the page. The model is not asked."""
        reader = self._latest.version.model.reader
        with Ticket(self._load) as ticket:
            body = await ticket.body(request)
            try:
                if not isinstance(reader, RowReader):
                    raise InputError("This model reads no rows. Reload the page.")
                text, into = body.decode(errors="replace"), request.query_params.get("into")
                row = await asyncio.wrap_future(
                    self._readers.submit(pasted_row, reader, text, into)
                )
            except InputError as error:
                return _error(400, str(error))
        return Response(to_json(row and row._asdict(), inf_nan_mode="null"), media_type=_JSON)

    async def _status(self, request: Request) -> Response:
        return _json(protocol.status(self._version(request).number))

    async def _metadata(self, request: Request) -> Response:
        version = self._version(request)
        model = version.model
        return _json(
            protocol.metadata(self._name, version.number, model.reader, model.about.decision)
        )

    async def _about(self, _: Request) -> Response:
        version = self._latest.version
        about = version.model.about
        own = {
            "name": self._name,
            "version": version.number,
            "promises": promises(about.rule, about.decision) + list(filter(None, [steered(about)])),
        }
        return _json(about.as_json() | own | {"kind": version.model.reader.on_page})

    async def _health(self, _: Request) -> Response:
        return _json({"status": "ok", "version": self._latest.version.number})

    async def _prometheus(self, _: Request) -> Response:
        text = prometheus_client.generate_latest(self._metrics.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    async def _refused(self, _: Request, error: Refusal | HTTPException) -> Response:
        if isinstance(error, Refusal):
            return _error(error.status, str(error))
        fix = f"To predict, POST to /v1/models/{self._name}:predict."
        return _error(error.status_code, f"{error.detail}. {fix}")


def _static(name: str, media_type: str) -> Callable[[Request], Response]:
    content = importlib.resources.files(__package__).joinpath(name).read_bytes()
    headers = {"Content-Security-Policy": _POLICY}
    return lambda _: Response(content, headers=headers, media_type=media_type)


def _json(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(value), status, headers, _JSON)


def _error(status: int, message: str) -> Response:
    return _json({"error": message}, status, {"Retry-After": "1"} if status == 503 else None)
