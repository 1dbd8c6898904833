"""The server behind the labelling page. It listens on loopback, and answers only its own page."""

import base64
import importlib.resources
import json
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from keras_selcurr import limits
from keras_selcurr.data.pictures import thumbnail
from keras_selcurr.data.readers.base import shortened
from keras_selcurr.errors import InputError, NotCertifiedError, SelcurrError
from keras_selcurr.labelling.project import Project
from keras_selcurr.labelling.store import CHECK, Question
from keras_selcurr.progress import warn
from keras_selcurr.report import labelling as sentences
from keras_selcurr.runs.projects import NONE_OF_THESE
from keras_selcurr.workflows.serve import bound, run_server

_HOST = "127.0.0.1"
_PORT = 8502
# A page holds a few questions for a limited time, so that the next is always at hand.
_HELD_QUESTIONS = 3
_HELD_SECONDS = 90
_READY_QUESTIONS = 15
_IDLE_SECONDS = 5
_PAST_ANSWERS_SHOWN = 50
_PICTURE_SIDE = 1024
_SAMPLED_INPUTS = 50
_SHORT_TEXT_CHARACTERS = 250
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_FILES = {"/": "text/html", "/page.js": "text/javascript", "/page.css": "text/css"}


class Message(BaseModel):
    """What a page posts. It names itself as the `holder` of its questions."""

    holder: str = Field(min_length=1, max_length=100)
    example: str = ""
    label: str | None = None
    skipping: int = Field(0, ge=0, le=2**31)
    more: int = Field(0, ge=0, le=limits.POOL)


class Worker:
    """Solves models and certifies in the background, so that no answer waits for that."""

    def __init__(self, project: Project) -> None:
        self._project, self._woken = project, threading.Event()
        self.is_finishing, self.problem = False, ""
        threading.Thread(target=self._work, daemon=True).start()

    def wake(self, to_finish: bool = False) -> None:
        self.is_finishing |= to_finish
        self._woken.set()

    def _work(self) -> None:
        written = None
        while True:
            self._woken.clear()
            project, is_finishing = self._project, self.is_finishing
            try:
                project.pool.verify()
                if is_finishing:
                    project.finish()
                project.advance(_READY_QUESTIONS)
                if project.standing.best and written != (labels := project.store.labels()):
                    project.write_labels()
                    written = labels
                self.problem = ""
            except NotCertifiedError:  # the status has the reason
                self._woken.set()
            except Exception as error:
                known = isinstance(error, SelcurrError | OSError)
                problem = str(error) if known else f"The model failed: {error!r:.500}"
                if problem != self.problem:
                    warn(problem)
                self.problem = problem
            self.is_finishing &= not is_finishing
            self._woken.wait(_IDLE_SECONDS)


class Service:
    def __init__(self, project: Project) -> None:
        self._project, self._worker, pool = project, Worker(project), project.pool
        sampled = range(0, len(pool), 1 + len(pool) // _SAMPLED_INPUTS)
        first, *others = pool.cells(sampled).values() or [[]]
        lengths = sorted(map(len, first))
        is_text = lengths and not others and pool.record.facts.kind != "image"
        self._is_tall = not is_text or lengths[len(lengths) * 9 // 10] > _SHORT_TEXT_CHARACTERS

    def app(self) -> Starlette:
        actions: dict[str, Callable[[Message], Any]] = {
            "next": self._state,
            "answer": self._answer,
            "undo": self._undo,
            "class": lambda sent: {"label": self._project.add_class(sent.label or "")},
            "past": self._past,
            "check": self._check,
            "again": self._again,
            "finish": self._finish,
            "leave": lambda sent: self._project.store.release(sent.holder),
        }
        routes = [
            Route(f"/{name}", _posted(act), methods=["POST"]) for name, act in actions.items()
        ]
        routes += [Route(path, _static(path, kind)) for path, kind in _FILES.items()]
        routes.append(Route("/picture/{row:int}", self._picture))
        return Starlette(routes=routes)

    def _state(self, sent: Message) -> dict[str, Any]:
        project, worker = self._project, self._worker
        is_finishing = worker.is_finishing  # before the status, which is new once this is false
        questions, status = (
            project.hand_out(_HELD_QUESTIONS, sent.holder, _HELD_SECONDS),
            project.standing.status(),
        )
        worker.wake()
        return {
            "name": project.folder.resolve().name,
            "run": str(project.results.run.path),
            "labels_file": str(project.results.labels_file),
            "none": NONE_OF_THESE,
            "tall": self._is_tall,
            "questions": list(map(self._shown, questions)),
            "status": status.model_dump(mode="json"),
            "finishing": is_finishing,
            "problem": worker.problem,
            "progress": sentences.progress(status),
            "outlook": sentences.outlook(status),
            "setback": sentences.setback(status),
            "promise": sentences.promise(status),
            "labels": sentences.labels(status),
        }

    def _shown(self, question: Question) -> dict[str, Any]:
        pool, attempts = self._project.pool, self._project.standing.attempts
        cells = pool.cells([question.row]).items()
        return {
            "example": question.example,
            "kind": question.kind,
            "likeliest": question.likeliest,
            "label": question.label,
            "locked": question.kind == CHECK and attempts[question.attempt - 1].locked,
            "place": pool.examples.place(question.row),
            "cells": [[header, shortened(cell)] for header, [cell] in cells],
            "picture": f"picture/{question.row}" if pool.record.facts.kind == "image" else None,
        }

    def _answer(self, sent: Message) -> dict[str, Any]:
        if "label" not in sent.model_fields_set:
            raise InputError("An answer needs a label, which is null for a skip.")
        with self._project.store.transaction():  # so that any failure means that it is not saved
            self._project.answer({sent.example: sent.label})
            state = self._state(sent)
        self._worker.wake()
        return state

    def _undo(self, sent: Message) -> dict[str, Any]:
        self._project.take_back(sent.example, sent.holder, _HELD_SECONDS)
        return self._state(sent)

    def _past(self, sent: Message) -> list[dict[str, Any]]:
        return list(
            map(self._shown, self._project.store.answers(_PAST_ANSWERS_SHOWN, sent.skipping)[::-1])
        )

    def _check(self, sent: Message) -> dict[str, Any]:
        self._project.go_on(check=True)
        return self._state(sent)

    def _again(self, sent: Message) -> dict[str, Any]:
        """Begin another attempt, and raise any budget by `more` answers."""
        status = self._project.standing.status()
        self._project.go_on(status.budget and status.answers + sent.more, again=True)
        return self._state(sent)

    def _finish(self, sent: Message) -> dict[str, Any]:
        self._worker.wake(to_finish=True)
        return self._state(sent)

    def _picture(self, request: Request) -> Response:
        pool, row = self._project.pool, request.path_params["row"]
        if pool.record.facts.kind != "image" or row >= len(pool):
            return _json({"error": "The pool has no such picture."}, 404)
        picture = base64.b64decode(thumbnail(pool.picture(row), _PICTURE_SIDE, "JPEG"))
        return Response(picture, headers=_HEADERS, media_type="image/jpeg")


def serve_page(project: Project, port: int | None, tell: Callable[[str], None]) -> None:
    with bound(_HOST, _PORT if port is None else port, "--port") as listener:
        url = f"http://{_HOST}:{listener.getsockname()[1]}/"
        line = f"Answer at {url} and stop with Ctrl-C. Every answer is saved as it is given."
        run_server(Service(project).app(), listener, lambda: tell(line))


def _posted(act: Callable[[Message], Any]) -> Callable[[Request], Awaitable[Response]]:
    """Make a route of an action. A browser lets no other site post JSON without asking first."""

    async def route(request: Request) -> Response:
        headers = request.headers
        is_own = headers.get("origin") in (None, f"http://{headers['host']}")
        if not (is_own and headers.get("content-type", "").startswith("application/json")):
            return _json({"error": "Only this server's own page may post, and only JSON."}, 403)
        if int(headers.get("content-length", limits.ANSWER_BYTES)) >= limits.ANSWER_BYTES:
            problem = (
                f"A message must give its length, which is below {limits.ANSWER_BYTES:,} bytes."
            )
            return _json({"error": problem}, 413)
        try:
            sent = Message.model_validate_json(await request.body())
            return _json(await run_in_threadpool(act, sent))
        except ValidationError as error:
            return _json({"error": f"The message cannot be read: {error.errors()[0]['msg']}."}, 400)
        except InputError as error:
            return _json({"error": str(error)}, 400)
        except OSError as error:  # the page keeps the answer, and tries again
            return _json({"error": str(error)}, 503)

    return route


def _static(path: str, media_type: str) -> Callable[[Request], Response]:
    content = importlib.resources.files(__package__).joinpath(path[1:] or "page.html").read_bytes()
    return lambda _: Response(content, headers=_HEADERS, media_type=media_type)


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value), status, _HEADERS, "application/json")
