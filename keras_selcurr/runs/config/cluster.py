"""This process's place among the machines that `TF_CONFIG` lists. No TensorFlow."""

import os
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ValidationError

from keras_selcurr.errors import InputError

Role = Literal["chief", "worker"]
_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


class _Task(BaseModel):
    type: Role
    index: int


class _TfConfig(BaseModel):
    cluster: dict[Role, list[str]] = {}
    task: _Task | None = None


@dataclass(frozen=True)
class Cluster:
    """The chief, of rank 0, writes the run."""

    workers: int = 1
    rank: int = 0

    @property
    def is_chief(self) -> bool:
        return self.rank == 0


def cluster() -> Cluster:
    try:
        given = _TfConfig.model_validate_json(os.environ.get("TF_CONFIG") or "{}")
    except ValidationError as error:
        problem = error.errors()[0]
        raise _refusal(f"{'.'.join(map(str, problem['loc']))} {problem['msg']}".strip()) from None
    chiefs, addresses = given.cluster.get("chief", []), given.cluster.get("worker", [])
    everyone = chiefs + addresses
    if len(everyone) < 2:
        return Cluster()
    if len(chiefs) > 1 or len(set(everyone)) < len(everyone):
        raise _refusal("it may have one chief, and each address once")
    for address in everyone:
        if not address.rpartition(":")[2].isdigit() or ":" not in address:
            raise _refusal(f"an address must be HOST:PORT, got {address}")
    task = given.task
    if task is None or task.index not in range(len(given.cluster.get(task.type, []))):
        raise _refusal(f"its task must be one of its cluster, got {task}")
    return Cluster(len(everyone), task.index + len(chiefs) * (task.type == "worker"))


def require_one_machine(command: str) -> None:
    if (workers := cluster().workers) > 1:
        raise InputError(
            f"{command} runs on one machine, but TF_CONFIG lists {workers}. Unset TF_CONFIG."
        )


def _refusal(cause: str) -> InputError:
    return InputError(f"TF_CONFIG cannot be used: {cause}. Example: {_EXAMPLE}")
