"""The README's and the tutorials' own commands, with small data and tiny bodies."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import ROOT, cli, write_pictures
from tests.processes import finish, start
from tests.text_preset import sentences, write_preset


def blocks(page, language):
    text = (ROOT / page).read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


# Commands that import TensorFlow are passed through a pipe, to be forked with it loaded.
SHIM = """
trap 'echo > .commands' EXIT
selcurr-keras() {
    case $1 in
        serve) exec selcurr-keras "$@";;
        monitor) command selcurr-keras "$@"; return;;
        train|label|audit) set -- "$@" --body "$BODY";;
    esac
    echo "${@@Q}" > .commands
    read status < .statuses
    cat .printed
    return $status
}
"""


def follow(script, folder, body):
    """In Bash, where the commands get that body in place of one that is downloaded."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for pipe in (commands := folder / ".commands", statuses := folder / ".statuses"):
        os.mkfifo(pipe)
    with (folder / "output").open("w") as output:
        bash = subprocess.Popen(
            ["bash", "-eo", "pipefail", "-c", SHIM + script],
            cwd=folder,
            env=os.environ | {"PATH": path, "BODY": str(body)},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            while arguments := shlex.split(commands.read_text()):
                line, there = ["-m", "keras_selcurr", *arguments], partial(os.chdir, folder)
                statuses.write_text(f"{finish(start(line, folder / '.printed', before=there))}\n")
            bash.wait(60)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGKILL)
    printed = (folder / "output").read_text()
    assert bash.returncode == 0, printed
    return printed


def test_the_readme_shows_what_its_command_prints(tmp_path, monkeypatch):
    _, command, _, *shown, _ = blocks("README.md", "console")[0].splitlines()
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    assert cli(*shlex.split(command)[2:]).stdout.splitlines()[: len(shown)] == shown
    assert command.removeprefix("$ ") in (ROOT / "scripts/quickstart").read_text()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="the tutorial uses curl")
def test_tickets(tmp_path):
    rows = pd.DataFrame(sentences(2300), columns=["text", "category"])
    rows["text"] = [f"{text} {number}" for number, text in enumerate(rows.text)]
    rows[300:].to_csv(tmp_path / "banking77-train.csv", index=False)
    rows[:300].to_csv(tmp_path / "banking77-test.csv", index=False)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    script = "".join(blocks("docs/tutorials/tickets.md", "sh")).replace("8501", port)
    printed = follow(script, tmp_path, write_preset(tmp_path / "preset"))
    expected = ["<- this run", '"accept"', "No alarm.", "were checked", "The exit status was 4."]
    assert [each for each in expected if each not in printed] == [], printed


@pytest.mark.slow
def test_no_labels(tmp_path):
    rows = pd.DataFrame(sentences(1000), columns=["text", "category"])
    rows["text"] = [f"{text} {number}" for number, text in enumerate(rows.text)]
    rows.to_csv(tmp_path / "banking77-train.csv", index=False)
    script = "".join(blocks("docs/tutorials/no-labels.md", "sh")).replace("1200", "300")
    printed = follow(script, tmp_path, write_preset(tmp_path / "preset"))
    assert "at most 5% of the accepted answers are wrong" in printed and "Accepted" in printed


@pytest.mark.slow
def test_photographs(tmp_path):
    folder = write_pictures(tmp_path / "dataset-resized", ("glass", "paper"), count=200)
    (folder / "glass/0.png").rename(folder / "glass/glass1.jpg")
    printed = follow("".join(blocks("docs/tutorials/photographs.md", "sh")), tmp_path, "identity")
    assert printed.endswith("glass1.jpg: glass\ncovered-lens.jpg: please ask the user\n")
    assert "At the same risk, int8" in printed
    assert (tmp_path / "findings.html").exists()


@pytest.mark.slow
def test_model_fit(capsys):
    exec("".join(blocks("docs/tutorials/model-fit.md", "python")), {})
    printed = capsys.readouterr().out
    pairs = re.findall(r"accepts (\d+)% at ([\d.]+)% error", printed)
    assert [70 < int(share) < 90 and float(error) < 5 for share, error in pairs] == [True, True]
    assert int(re.search(r"Certified at 3% error: accepts (\d+)", printed)[1]) > 50
    assert int(re.search(r"(\d+)% right", printed)[1]) > 85
