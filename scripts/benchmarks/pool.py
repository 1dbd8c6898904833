"""The time and memory of a large labelling project, and the waits on its page. Linux only.

Usage: pool TEXTS.csv LABEL_COLUMN [COUNT]    By default 100,000, each two texts of one class.

The page is answered by its own requests, three a second, while models are solved behind it.
"""

import json
import re
import resource
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

COMMAND = [sys.executable, "-m", "keras_selcurr", "label", "project"]
BUDGET = 1200
PAUSE = 1 / 3


def timed(stage: str, folder: Path, *flags: str) -> None:
    began = time.perf_counter()
    subprocess.run([*COMMAND, *flags], cwd=folder, check=True)
    print(f"{stage}: {time.perf_counter() - began:.0f} s", flush=True)


def answer_on_page(folder: Path, truth: list[str]) -> None:
    with subprocess.Popen([*COMMAND, "--port=0"], cwd=folder, stdout=subprocess.PIPE) as server:
        assert server.stdout
        url = re.findall(r"http\S+", server.stdout.readline().decode())[0]

        def post(action: str, **message: Any) -> Any:
            body = json.dumps({"holder": "benchmark", **message}).encode()
            request = urllib.request.Request(
                url + action, body, {"Content-Type": "application/json"}
            )
            return json.load(urllib.request.urlopen(request))

        state, waits, silences, told = post("next"), [], [], 0.0

        def ask(action: str, **message: Any) -> Any:
            """Post, and note for how long the page has had neither a question nor a reason."""
            nonlocal told
            reply = post(action, **message)
            silences.append(time.perf_counter() - told)
            told = time.perf_counter() if reply["activity"] else told
            return reply

        while state["status"]["phase"] != "ready":
            time.sleep(PAUSE if state["status"]["phase"] == "teaching" else 0)
            began = told = time.perf_counter()
            if state["questions"]:
                own = state["questions"][0]
                change = {"question": own["id"], "replaces": own["stamp"], "stamp": "new"}
                state = ask("answer", **change, label=truth[int(own["example"])])
            while not state["questions"] and state["status"]["phase"] not in ("ready", "paused"):
                time.sleep(0.05)
                state = ask("next")
            if state["status"]["phase"] == "paused":
                post("go-on", check=True)
            waits.append(1000 * (time.perf_counter() - began))
        server.terminate()
    median, high, most = np.quantile(waits, [0.5, 0.99, 1])
    print(f"An answer is saved in {median:.0f} ms; 99% in {high:.0f} ms; at most {most:.0f} ms")
    print(f"The longest wait with no reason from the server is {1000 * max(silences):.0f} ms")


if __name__ == "__main__":
    column, count = sys.argv[2], int((sys.argv[3:] or ["100000"])[0])
    drawn = pd.read_csv(sys.argv[1]).sample(count, replace=True, random_state=0, ignore_index=True)
    others = drawn.groupby(column).text.transform(lambda texts: np.roll(texts, 1))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (drawn.text + " " + others).to_csv(folder / "pool.csv", index=False)
        (folder / "classes.txt").write_text("\n".join(sorted(set(drawn[column]))))
        terms = "--data=pool.csv", "--classes=classes.txt", "--max-risk=0.02", f"--budget={BUDGET}"
        timed("Beginning", folder, *terms)
        answer_on_page(folder, drawn[column].tolist())
        timed("Finishing", folder, "--finish")
    print(f"Most memory: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:,.0f} MB")
