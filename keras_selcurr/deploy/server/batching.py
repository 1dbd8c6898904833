"""Requests that wait together are answered together."""

import asyncio
import collections
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr.arrays import Arrays, concatenated
from keras_selcurr.deploy.runtimes import Runtime

# A free worker waits in short steps, for as long as more requests keep coming.
_WAIT_SECONDS = 0.001
_MAX_WAITS = 5
# A running model cannot be stopped, so a long request goes to it in slices of this many batches.
_SLICE_BATCHES = 4


@dataclass(frozen=True, eq=False)
class _Job:
    model: Runtime
    items: list[Any]
    answer: "asyncio.Future[Arrays]"


class Batcher:
    """Answers the requests that wait together in one batch.

    All of it runs in the event loop, but for the model. `on_batch` hears each batch's size.
    """

    def __init__(self, on_batch: Callable[[int], None]) -> None:
        self._waiting, self._workers = collections.deque[_Job](), set[asyncio.Task[None]]()
        self._pool, self._on_batch = ThreadPoolExecutor(), on_batch

    async def run(self, model: Runtime, items: list[Any]) -> Arrays:
        """Answer prepared inputs. If this is cancelled, those that have not begun are dropped."""
        size = _SLICE_BATCHES * model.reader.batch_size
        if len(items) <= size:
            return await self._queued(model, items)
        order = np.argsort([len(item) for item in items], kind="stable")  # to spare padding
        slices = (order[start : start + size] for start in range(0, len(items), size))
        parts = [await self._queued(model, [items[row] for row in rows]) for rows in slices]
        return {name: values[np.argsort(order)] for name, values in concatenated(parts).items()}

    async def _queued(self, model: Runtime, items: list[Any]) -> Arrays:
        job = _Job(model, items, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if len(self._workers) < model.at_once:
            self._workers.add(asyncio.create_task(self._work()))
        try:
            return await job.answer
        except asyncio.CancelledError:
            if job in self._waiting:
                self._waiting.remove(job)
            raise

    async def _work(self) -> None:
        while self._waiting:
            for _ in range(_MAX_WAITS):
                if not 0 < (before := len(self._waiting)) < _most(self._waiting[0].model):
                    break
                await asyncio.sleep(_WAIT_SECONDS)
                if len(self._waiting) <= before:
                    break
            if self._waiting:
                await self._answer(self._take())
        self._workers -= {asyncio.current_task()}

    def _take(self) -> list[_Job]:
        """Take the first jobs that wait for one version, up to a batch."""
        jobs = [first := self._waiting.popleft()]
        room = _most(first.model) - len(first.items)
        while self._waiting and self._waiting[0].model is first.model:
            if (room := room - len(self._waiting[0].items)) < 0:
                break
            jobs.append(self._waiting.popleft())
        return jobs

    async def _answer(self, jobs: list[_Job]) -> None:
        items = [item for job in jobs for item in job.items]
        try:
            outputs = await asyncio.wrap_future(self._pool.submit(jobs[0].model.run, items))
        except Exception as error:
            if len(jobs) > 1:  # so that only the request at fault fails
                for job in jobs:
                    await self._answer([job])
            elif not jobs[0].answer.done():
                jobs[0].answer.set_exception(error)
            return
        self._on_batch(len(items))
        start = 0
        for job in jobs:
            rows = slice(start, start := start + len(job.items))
            if not job.answer.done():  # or it was cancelled
                job.answer.set_result({name: values[rows] for name, values in outputs.items()})


def _most(model: Runtime) -> int:
    """Return the largest batch for one worker.

    Workers that share a batch fall out of step, so one works while another's replies leave.
    """
    return max(1, model.reader.batch_size // min(2, model.at_once))
