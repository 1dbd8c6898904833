"""Everything that training needs to go on exactly where it stopped."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_selcurr import files
from keras_selcurr.runs.damage import reading
from keras_selcurr.runs.folder import History
from keras_selcurr.runs.store import REDO


@dataclass
class Position:
    """The steps done, the finished epochs, and sums over the steps of the unfinished one."""

    step: int = 0
    history: History = field(default_factory=list)
    sums: dict[str, Any] = field(default_factory=dict)


class Checkpoint:
    """One file, replaced atomically, or none. Batches need no state: they follow from the step."""

    def __init__(self, path: Path | None, variables: list[keras.Variable]) -> None:
        self.path, self.variables = path, variables

    def save(self, position: Position) -> None:
        if self.path is None:
            return
        arrays = {str(i): variable.numpy() for i, variable in enumerate(self.variables)}
        files.write_arrays(
            self.path, arrays | {"position": json.dumps(dataclasses.asdict(position))}
        )

    def restore(self) -> Position:
        if self.path is None or not self.path.exists():
            return Position()
        with reading(self.path, REDO), files.open_npz(self.path) as archive:
            for i, variable in enumerate(self.variables):
                variable.assign(files.read_array(archive, str(i)))
            return Position(**json.loads(str(np.asarray(files.read_array(archive, "position")))))
