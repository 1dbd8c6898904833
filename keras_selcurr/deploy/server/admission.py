"""How much work the server holds at once. What it cannot hold, it refuses at once."""

import asyncio
import contextlib
import gzip
import io
import zlib
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, Self

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from keras_selcurr import limits
from keras_selcurr.deploy.server.protocol import Refusal

_LINGER_SECONDS = 5
_HUNG_UP = 499, "The client has closed the connection."  # nginx's status for it


@dataclass
class Load:
    instances: int = 0
    size: int = 0


class Ticket:
    """One request's part of the load, for as long as its block lasts."""

    def __init__(self, load: Load) -> None:
        self._all, self._own, self.is_unread = load, Load(), True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._all.instances -= self._own.instances
        self._all.size -= self._own.size

    def take(self, instances: int = 0, size: int = 0) -> None:
        for load in (self._all, self._own):
            load.instances += instances
            load.size += size
        is_long = instances and self._all.instances > limits.QUEUE_INSTANCES
        if is_long or (size and self._all.size > limits.QUEUE_BYTES):
            raise Refusal(
                503,
                f"The queue is full: it holds {limits.QUEUE_INSTANCES:,} instances or "
                f"{limits.QUEUE_BYTES // 2**20} MB. Try again in a moment.",
            )

    async def body(self, request: Request) -> bytes:
        """Read a request's body within the limits. This counts as its first instance."""
        _check_size(int(request.headers.get("content-length", 0)))
        self.take(instances=1)
        chunks = []
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(limits.REQUEST_SECONDS):
                while self.is_unread:
                    if (message := await request.receive())["type"] == "http.disconnect":
                        raise Refusal(*_HUNG_UP)
                    self.is_unread = message.get("more_body", False)
                    _check_size(self._own.size + len(message["body"]))
                    self.take(size=len(message["body"]))
                    chunks.append(message["body"])
        if self.is_unread:
            raise Refusal(408, f"A body must arrive in {limits.REQUEST_SECONDS} seconds.")
        return b"".join(chunks)


class EarlyRefusal(Response):
    """A refusal that is sent at once, and then waits a little for the rest of the body.

    Many clients read no reply until they have sent it all, and would see only a broken connection.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


async def while_connected(request: Request, work: Coroutine[Any, Any, Response]) -> Response:
    """Do the work for a request whose body has been read, and cancel it if the client hangs up."""
    working, hangup = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, hangup], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise Refusal(*_HUNG_UP)
        return working.result()
    finally:
        working.cancel()
        hangup.cancel()


def is_gzipped(request: Request) -> bool:
    """Tell whether the body is packed with gzip, and refuse any other compression."""
    coding = request.headers.get("content-encoding", "").lower()
    # Other values are let through, as some clients name a character set here.
    if coding in ("br", "compress", "deflate", "zstd"):
        raise Refusal(415, f"A body may be compressed with gzip, got {coding}.")
    return coding in ("gzip", "x-gzip")


def gunzip(body: bytes) -> bytes:
    """Unpack a body, and stop as soon as it passes the limit."""
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limits.REQUEST_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(400, f"The body is marked as gzip, but cannot be unpacked: {error}") from None
    _check_size(len(unpacked))
    return unpacked


def _check_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        raise Refusal(
            413,
            f"A request may have {limits.REQUEST_BYTES // 2**20} MB. Send fewer or smaller inputs.",
        )
