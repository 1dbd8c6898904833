"""How much work the server holds at once. What it cannot hold, it refuses at once."""

import asyncio
from dataclasses import dataclass
from typing import Self

from starlette.requests import ClientDisconnect, Request

from keras_selcurr import limits
from keras_selcurr.export.server.protocol import Refusal


@dataclass
class Load:
    instances: int = 0
    size: int = 0


class Ticket:
    """One request's part of the load, for as long as its block lasts."""

    def __init__(self, load: Load) -> None:
        self._all, self._own = load, Load()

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
        """This counts as the request's first instance."""
        _check_size(int(request.headers.get("content-length", 0)))
        self.take(instances=1)
        chunks = []
        try:
            async with asyncio.timeout(limits.REQUEST_SECONDS):
                async for chunk in request.stream():
                    _check_size(self._own.size + len(chunk))
                    self.take(size=len(chunk))
                    chunks.append(chunk)
        except (TimeoutError, ClientDisconnect) as error:
            raise Refusal(
                408, f"A body must arrive in {limits.REQUEST_SECONDS} seconds."
            ) from error
        return b"".join(chunks)


def _check_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        raise Refusal(
            413,
            f"A request may have {limits.REQUEST_BYTES // 2**20} MB. Send fewer or smaller inputs.",
        )
