"""32 clients that send single texts to `serve` on loopback, beside the model's own throughput.

Usage: server EXPORT OTHER_EXPORT INPUT    Both are exports of a text model, with other answers.

The timed rounds use the first. Then the two take turns as new versions while the clients go on.
Every reply is held against its version's own answer to that text. The clients share the cores.
"""

import asyncio
import collections
import contextlib
import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import uvloop
from common.rounds import show
from exports import per_second, sample

from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.runtimes import Runtime

CLIENTS = 32
ROUNDS = 5
SECONDS = 6
CHANGES = 10
Reply = tuple[int, bytes, bytes]  # the text's place, the headers and the body


@contextlib.contextmanager
def serving(folder: Path) -> Iterator[int]:
    line = [sys.executable, "-m", "keras_selcurr", "serve", folder, "--port=0", "--name=m"]
    with subprocess.Popen(
        [*map(str, line), f"--log={folder}.csv"], stdout=subprocess.PIPE
    ) as server:
        assert server.stdout is not None
        try:
            yield int(re.findall(rb":(\d+)/", server.stdout.readline())[0])
        finally:
            server.terminate()


async def load(port: int, texts: list[str], seconds: float) -> list[Reply]:
    """A request that gets no reply raises an error."""
    bodies = [json.dumps({"instances": [text]}).encode() for text in texts]
    head = b"POST /v1/models/m:predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    turns, replies, end = itertools.cycle(range(len(texts))), [], time.monotonic() + seconds

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.monotonic() < end:
            place = next(turns)
            writer.write(head % len(bodies[place]) + bodies[place])
            headers = await reader.readuntil(b"\r\n\r\n")
            size = int(re.findall(rb"content-length: (\d+)", headers)[0])
            replies.append((place, headers, await reader.readexactly(size)))
        writer.close()

    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(CLIENTS))), seconds + 30)
    return replies


def judged(replies: list[Reply], expected: list[np.ndarray]) -> Iterator[tuple[str, int]]:
    for place, headers, body in replies:
        if not headers.startswith(b"HTTP/1.1 200"):
            yield "refused", 0
            continue
        version = int(re.findall(rb"x-model-version: (\d+)", headers)[0])
        got = json.loads(body)["predictions"][0]["probabilities"]
        is_right = np.allclose(got, expected[(version - 1) % 2][place], 1e-2, 1e-9)
        yield "right" if is_right else "wrong", version


def unsorted(model: Runtime, texts: list[str]) -> float:
    began = time.perf_counter()
    for start in range(0, len(texts), CLIENTS):
        model.run(list(model.prepare(texts[start : start + CLIENTS])))
    return len(texts) / (time.perf_counter() - began)


def metric(port: int, name: str) -> float:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        return float(re.findall(rf"^{name} (.+)", reply.read().decode(), re.MULTILINE)[0])


def main(exports: list[Path], file: Path, base: Path) -> None:
    texts, models = sample(exports[0], file), [Location.of(each).load() for each in exports]
    expected = [model.answer(texts).probabilities for model in models]
    shutil.copytree(exports[0], base / "1")
    own, plain, served, memory, counts = [], [], [], [], collections.Counter[tuple[str, int]]()
    with serving(base) as port:
        for turn in range(ROUNDS + CHANGES):
            if (version := turn - ROUNDS + 2) > 1:
                shutil.copytree(exports[(version - 1) % 2], base / "new").rename(
                    base / str(version)
                )
            else:
                own.append(per_second(models[0], texts))
                plain.append(unsorted(models[0], texts))
            began = time.perf_counter()
            replies = uvloop.run(load(port, texts, SECONDS))
            served.append(len(replies) / (time.perf_counter() - began))
            counts.update(judged(replies, expected))
            memory.append(metric(port, "process_resident_memory_bytes") / 2**20)
        batch = metric(port, "selcurr_batch_size_sum") / metric(port, "selcurr_batch_size_count")
    show("requests a second", np.array(served[:ROUNDS]), 0)
    for name, speeds in (("in batches of 32 as they come", plain), ("all sorted by length", own)):
        show(f"the model's own texts a second, {name}", np.array(speeds), 0)
        show("  the server's share of that", np.array(served[:ROUNDS]) / speeds)
    print(f"mean batch {batch:.1f}; MB after each round: {', '.join(f'{m:.0f}' for m in memory)}")
    for verdict in ("right", "wrong", "refused"):
        found = {version: n for (each, version), n in counts.items() if each == verdict}
        print(f"{sum(found.values()):,} {verdict}, from {len(found)} versions")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(list(map(Path, sys.argv[1:3])), Path(sys.argv[3]), Path(temporary, "model"))
