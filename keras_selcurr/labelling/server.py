"""The server behind the labelling page. It listens on loopback, and answers only its own page."""

import base64
import contextlib
import hmac
import importlib.resources
import json
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send

from keras_selcurr import limits
from keras_selcurr.data.pictures import thumbnail
from keras_selcurr.data.readers.base import shortened
from keras_selcurr.errors import InputError, NotCertifiedError, SelcurrError
from keras_selcurr.labelling.answering import ChangedMeanwhileError, replacing
from keras_selcurr.labelling.choices import weigh
from keras_selcurr.labelling.classes import ModelLostError, add_class, label_of
from keras_selcurr.labelling.project import Project
from keras_selcurr.labelling.store import CHECK, TEACH, Question
from keras_selcurr.progress import warn
from keras_selcurr.report import labelling as sentences
from keras_selcurr.runs.projects import NONE_OF_THESE, Choice, Status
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
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_SCRIPTS = dict.fromkeys(("/page.js", "/link.js", "/panels.js", "/drawing.js"), "text/javascript")
_FILES = {"/": "text/html", "/page.css": "text/css", **_SCRIPTS}
_NO_TOKEN = (
    "This is not the address of the project that is served here. Open the whole address that "
    "selcurr-keras label printed."
)


class Message(BaseModel):
    """What a page posts. It names itself as the `holder` of its questions.

    It gives those back while it is `idle`, and asks whether the one that is `shown` is still open.
    """

    holder: str = Field(min_length=1, max_length=100)
    idle: bool = False
    shown: int | None = Field(None, ge=0, le=2**31)


class Change(Message):
    """A change to the answer of a `question`. It has a new `stamp`, and `replaces` the last."""

    question: int = Field(ge=0, le=2**31)
    replaces: str
    stamp: str = Field(pattern=r"^[\w-]{1,100}$")


class Answer(Change):
    label: str | None  # None skips


class Nothing(BaseModel):
    pass


class Page(BaseModel):
    skipping: int = Field(0, ge=0, le=2**31)


class NewClass(BaseModel):
    name: str
    description: str | None = None


class ClassChange(BaseModel):
    name: str
    new: str | None
    again: bool = False


class Course(BaseModel):
    max_risk: float | None = Field(None, gt=0, lt=1)
    budget: int | None = Field(None, gt=0, le=2**31)
    again: bool = False
    check: bool = False


class Worker:
    """Solves models and writes the labels in the background, so that no answer waits for that."""

    def __init__(self, project: Project) -> None:
        self._project, self._woken, self.problem = project, threading.Event(), ""
        threading.Thread(target=self._work, daemon=True).start()

    def wake(self) -> None:
        self._woken.set()

    def _work(self) -> None:
        project, written = self._project, None
        while True:
            self._woken.clear()
            try:
                project.pool.verify()
                project.advance(_READY_QUESTIONS)
                if written != (labels := project.store.labels()):
                    project.write_labels()
                    written = labels
                self.problem = ""
            except Exception as error:
                if (problem := _described(error)) != self.problem:
                    warn(problem)
                self.problem = problem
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
        actions: dict[str, tuple[type[BaseModel], Callable[[Any], Any]]] = {
            "next": (Message, self._state),
            "answer": (Answer, self._answer),
            "undo": (Change, self._undo),
            "leave": (Message, lambda sent: self._project.store.release(sent.holder)),
            "past": (Page, self._past),
            "class": (NewClass, self._add_class),
            "change-class": (ClassChange, lambda sent: self._project.change_class(**vars(sent))),
            "choices": (Nothing, self._choices),
            "weigh": (Course, self._weigh),
            "go-on": (Course, lambda sent: self._project.go_on(**vars(sent))),
            "finish": (Nothing, self._finish),
        }
        routes = [Route(f"/{n}", _posted(*own), methods=["POST"]) for n, own in actions.items()]
        routes += [Route(path, _static(path)) for path in _FILES]
        routes += [Route("/picture/{row:int}", self._picture), Route("/labels.csv", self._labels)]
        return Starlette(
            routes=[Mount("/{token}", routes=routes)],
            middleware=[Middleware(_behind, self._project.token)],
        )

    def _state(self, sent: Message) -> dict[str, Any]:
        project, store = self._project, self._project.store
        with store.transaction():
            if sent.idle:
                store.release(sent.holder)
            count = 0 if sent.idle else _HELD_QUESTIONS
            questions = project.hand_out(count, sent.holder, _HELD_SECONDS)
            is_taken = sent.shown is not None and store.is_taken(sent.shown, sent.holder)
            status, terms = project.standing.status(), project.standing.terms
            held = store.unanswered(CHECK if status.phase == "checking" else TEACH)[1]
        self._worker.wake()
        return {
            "name": project.folder.resolve().name,
            "run": str(project.results.run.path),
            "labels_file": str(project.results.labels_file),
            "none": NONE_OF_THESE,
            "tall": self._is_tall,
            "questions": self._shown(questions),
            "taken": sent.shown if is_taken else None,
            "held": held,
            "status": status.model_dump(mode="json"),
            "descriptions": list(terms.descriptions.items()),
            "class_changes": len(terms.changes),
            "activity": project.activity,
            "problem": self._worker.problem,
            "is_hopeless": bool(status.plan and status.plan.is_hopeless),
            "progress": sentences.progress(status),
            "outlook": sentences.outlook(status),
            "setback": sentences.setback(status),
            "promise": sentences.promise(status),
            "labels": sentences.labels(status),
        }

    def _shown(self, questions: list[Question]) -> list[dict[str, Any]]:
        pool, standing = self._project.pool, self._project.standing
        terms, attempts = standing.terms, standing.attempts
        return [
            {
                "id": q.id,
                "stamp": q.stamp,
                "example": q.example,
                "kind": q.kind,
                "likeliest": terms.now_called(q.likeliest),
                "label": q.label,
                "locked": q.kind == CHECK and attempts[q.attempt - 1].locked,
                "place": pool.examples.place(q.row),
                "cells": [[name, shortened(cell)] for name, [cell] in pool.cells([q.row]).items()],
                "picture": f"picture/{q.row}" if pool.record.facts.kind == "image" else None,
            }
            for q in questions
        ]

    def _answer(self, sent: Answer) -> dict[str, Any]:
        project, standing = self._project, self._project.standing
        with replacing(standing, sent.question, sent.replaces, sent.stamp) as question:
            if question:
                label = label_of(standing, standing.terms, sent.label, question.example)
                project.store.answer(question, label, sent.stamp)
            state = self._state(sent)  # so that any failure means that it is not saved
        self._worker.wake()
        return state

    def _undo(self, sent: Change) -> dict[str, Any]:
        with replacing(
            self._project.standing, sent.question, sent.replaces, sent.stamp
        ) as question:
            if question:
                self._project.store.take_back(question, sent.stamp, sent.holder, _HELD_SECONDS)
            return self._state(sent)

    def _past(self, sent: Page) -> list[dict[str, Any]]:
        return self._shown(self._project.store.answers(_PAST_ANSWERS_SHOWN, sent.skipping)[::-1])

    def _add_class(self, sent: NewClass) -> dict[str, str]:
        return {"name": add_class(self._project.standing, sent.name, sent.description)}

    def _choices(self, _: Nothing) -> list[dict[str, Any]]:
        choices, status = self._project.choices(), self._project.standing.status()
        return [_offered(choice, status) for choice in choices]

    def _weigh(self, sent: Course) -> dict[str, Any]:
        self._project.look_ahead()
        standing = self._project.standing
        status = standing.status()
        risk, budget = sent.max_risk or status.max_risk, sent.budget or status.budget
        return _offered(weigh(standing, risk, budget, sent.again), status)

    def _finish(self, _: Nothing) -> None:
        with contextlib.suppress(NotCertifiedError):  # the status has the reason
            self._project.finish()

    def _labels(self, _: Request) -> Response:
        table = self._project.labels_table().encode(errors="backslashreplace")
        headers = _HEADERS | {"Content-Disposition": 'attachment; filename="labels.csv"'}
        return Response(table, headers=headers, media_type="text/csv")

    def _picture(self, request: Request) -> Response:
        pool, row = self._project.pool, request.path_params["row"]
        if pool.record.facts.kind != "image" or row >= len(pool):
            return _json({"error": "The pool has no such picture."}, 404)
        picture = base64.b64decode(thumbnail(pool.picture(row), _PICTURE_SIDE, "JPEG"))
        return Response(picture, headers=_HEADERS, media_type="image/jpeg")


def _offered(choice: Choice, status: Status) -> dict[str, Any]:
    title, text = sentences.offer(choice, status)
    course = {"max_risk": choice.max_risk, "budget": choice.budget, "again": choice.is_fresh}
    return {"title": title, "text": text, "course": None if choice.obstacle else course}


def serve_page(project: Project, port: int | None, tell: Callable[[str], None]) -> None:
    with bound(_HOST, _PORT if port is None else port, "--port") as listener:
        url = f"http://{_HOST}:{listener.getsockname()[1]}/{project.token}/"
        line = f"Answer at {url} and stop with Ctrl-C. Every answer is saved as it is given."
        run_server(Service(project).app(), listener, lambda: tell(line))


def _behind(app: ASGIApp, token: str) -> ASGIApp:
    """Refuse every path that does not begin with the project's token.

    That keeps out the machine's other users, and the tabs of a project that had this port before.
    """

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        given = scope.get("path", f"/{token}").removeprefix("/").partition("/")[0]
        is_own = hmac.compare_digest(given.encode(errors="replace"), token.encode())
        refusal = PlainTextResponse(_NO_TOKEN, 401, _HEADERS)
        await (app if is_own else refusal)(scope, receive, send)

    return guarded


def _posted(
    kind: type[BaseModel], act: Callable[[Any], Any]
) -> Callable[[Request], Awaitable[Response]]:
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
            sent = kind.model_validate_json(await request.body())
            return _json(await run_in_threadpool(act, sent))
        except ValidationError as error:
            first = error.errors()[0]
            where = "".join(f"{part}: " for part in first["loc"])
            return _json({"error": f"The message cannot be read: {where}{first['msg']}."}, 400)
        except (ChangedMeanwhileError, ModelLostError) as error:
            return _json({"error": str(error)}, 409)
        except InputError as error:
            return _json({"error": str(error)}, 400)
        except Exception as error:  # the page keeps its answers, and tries again
            return _json({"error": _described(error)}, 503)

    return route


def _described(error: Exception) -> str:
    known = isinstance(error, SelcurrError | OSError)
    return str(error) if known else f"The server failed: {error!r:.500}"


def _static(path: str) -> Callable[[Request], Response]:
    file = importlib.resources.files(__package__).joinpath("page", path[1:] or "page.html")
    content, media_type = file.read_bytes(), _FILES[path]
    return lambda _: Response(content, headers=_HEADERS, media_type=media_type)


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(value), status, _HEADERS, "application/json")
