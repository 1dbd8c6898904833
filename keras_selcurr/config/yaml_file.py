"""Safe YAML of bounded size."""

import re
from pathlib import Path
from typing import Any

import yaml

from keras_selcurr import limits
from keras_selcurr.errors import InputError


class _Loader(yaml.SafeLoader):
    """YAML 1.1 takes 010 for 8. Here it stays as typed, and is 10 where a number is needed."""

    def whole_number(self, node: yaml.ScalarNode) -> int | str:
        return node.value if re.match(r"0\d", node.value) else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.whole_number)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = stream.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(f"The config {path} cannot be read: {error.strerror}.") from error
    settings = parse_yaml(content, str(path))
    if not isinstance(settings, dict | None):
        raise InputError(f"{path} must hold lines of 'key: value', got {str(settings)[:60]!r}.")
    return settings or {}


def parse_yaml(content: bytes | str, origin: str) -> Any:
    if len(content) > limits.CONFIG_BYTES:
        raise InputError(f"A config may take {limits.CONFIG_BYTES // 1024} KB; {origin} is larger.")
    try:
        _check_shape(yaml.compose(content, yaml.SafeLoader), origin)
        return yaml.load(content, _Loader)
    except RecursionError:
        raise _too_deep(origin) from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin} is not plain YAML: {error}") from error


def _check_shape(root: yaml.Node | None, origin: str) -> None:
    """Walk the document with its aliases expanded, before anything is built from it."""
    pending, seen = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        seen += 1
        if depth > limits.CONFIG_DEPTH:
            raise _too_deep(origin)
        if seen > limits.CONFIG_VALUES:
            raise InputError(
                f"A config may expand to {limits.CONFIG_VALUES:,} values; {origin} has more."
            )
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                name = key.value if isinstance(key, yaml.ScalarNode) else id(key)
                if name in keys:
                    line = key.start_mark.line + 1
                    raise InputError(f"{origin}, line {line}: {name} is set twice. Keep one.")
                keys.add(name)
                pending += [(key, depth + 1), (value, depth + 1)]


def _too_deep(origin: str) -> InputError:
    return InputError(f"A config may nest {limits.CONFIG_DEPTH} levels deep; {origin} goes deeper.")
