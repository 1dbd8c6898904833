"""The command line, with a signal sent to itself at a chosen moment.

Usage: interrupted.py SIGNAL step|rename PATTERN COUNT ARGUMENTS...
The signal comes at the COUNT-th training step of a stage, or rename to a path, that matches.
"""

import os
import re
import signal
import sys

from keras_selcurr import progress
from keras_selcurr.cli import main

name, moment, pattern, count, *arguments = sys.argv[1:]
seen = []


def notice(subject):
    if re.search(pattern, subject):
        seen.append(subject)
        if len(seen) == int(count):
            os.kill(os.getpid(), getattr(signal, name))


if moment == "step":
    advance = progress.Progress.advance
    progress.Progress.advance = lambda self, *rest: (notice(self._stage), advance(self, *rest))
else:
    sys.addaudithook(lambda event, details: event == "os.rename" and notice(str(details[1])))
main(arguments)
