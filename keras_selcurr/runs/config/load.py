"""Merge a file, flags and `--set` into one validated Config."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from keras_selcurr import limits
from keras_selcurr.errors import InputError, suggestion
from keras_selcurr.files import is_table
from keras_selcurr.names import plain, typed_rate
from keras_selcurr.runs import migrations
from keras_selcurr.runs.config.bodies import is_custom, is_named
from keras_selcurr.runs.config.presets import METHODS
from keras_selcurr.runs.config.resolved import Resolved, typed
from keras_selcurr.runs.config.schema import Config, SharedSettings, dotted, nest
from keras_selcurr.runs.config.unread import Settings, check_read
from keras_selcurr.selection.selectors import AUTO
from keras_selcurr.selection.targets import (
    TAGS,
)

_Kind = TypeVar("_Kind", bound=Config)
# What a config holds in place of a data frame or arrays.
IN_MEMORY = "<memory>"
# Only a stored config has these.
_STORED_KEYS = ("format", "data.migrated")
KEYS = [key for key in Config().flat() if key not in _STORED_KEYS]
_SHORT_KEYS = {
    "data": "data.source",
    "validation_data": "data.validation_source",
    "test_data": "data.test_source",
    "columns": "data.columns",
    "column_kinds": "data.column_kinds",
    "extra_data": "data.extra_sources",
    "encoding": "data.encoding",
    "label_column": "data.label_column",
    "time_column": "data.time_column",
    "group_column": "data.group_column",
    "segment_column": "data.segment_column",
    "tags": "data.tags",
    "tolerance": "data.tolerance",
    "hierarchy": "data.hierarchy",
    "guess_column": "data.guess_column",
    "confidence_column": "data.confidence_column",
    "objective": "objective.kind",
    "smoothing": "smoothing.kind",
    "difficulty": "difficulty.kind",
    "curriculum": "curriculum.kind",
    "gate": "gate.share",
}
# A run's config names these only where they are set.
_RARE_KEYS = (
    "task",
    "max_miss",
    "review_cost",
    "mistake_cost",
    "accept",
    "data.time_column",
    "data.segment_column",
    "data.tags",
    "data.tag_separator",
    "data.tolerance",
    "data.hierarchy",
    "data.guess_column",
    "data.confidence_column",
    "data.migrated",
)
_SECTIONS = {key.partition(".")[0] for key in KEYS if "." in key}
_SOURCE_KEYS = ("data.source", "data.validation_source", "data.test_source")
_BODY_KEYS = ("body", "difficulty.transfer_body", "objective.teacher")
_LISTS_OF_COLUMNS = ("columns", "column_kinds")
_NAMING_COLUMNS = ("_column", "_prefix", "_separator", "hierarchy", "tolerance", *_LISTS_OF_COLUMNS)
_TEXT_ENDINGS = ("name", "source", "sources", "file", "revisions", *_NAMING_COLUMNS)


def load_config(
    file: Path | None = None,
    flags: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Config:
    """Make a config of a file, flags and settings.

    Later wins: defaults, the file's method, the file, the flags' method, flags, settings.
    """
    from_file = read_layer(file) if file else {}
    given = layer({key: value for key, value in (flags or {}).items() if value is not None})
    overrides = layer(settings or {})
    commanded = given | overrides
    config = combine(from_file, commanded, flags=given.keys() - overrides.keys())
    if config.method != AUTO:  # otherwise the data chooses it, and the check follows that
        check_read(config.flat(), _asked(from_file, commanded))
    return config


def _asked(from_file: Settings, commanded: Settings) -> list[str]:
    """List the settings that the method must read.

    A run's config spells out every setting, and a file's are meant for its own method.
    """
    if is_stored(from_file):
        return [key for key, value in commanded.items() if value != from_file.get(key)]
    method = from_file.get("method", AUTO)
    is_replaced = method not in (AUTO, commanded.get("method", method))
    return list(commanded if is_replaced else from_file | commanded)


def is_stored(settings: Settings) -> bool:
    return "format" in settings


def combine(from_file: Settings, commanded: Settings, flags: Iterable[str] = ()) -> Config:
    """Stack the two layers of settings, each above its own method's preset."""
    flat: Settings = {}
    for settings in (from_file, commanded):
        flat = for_method_of(settings, flat) | METHODS.get(str(settings.get("method")), {})
        if "data.label_column" in settings:
            flat["data.prefer_truth"] = False
        flat |= settings
    if flat.get("accept") or flat.get("task") == TAGS or "data.tag_separator" in flat:
        flat["data.tags"] = True
    config = validate(Config, flat, flags)
    for key in _BODY_KEYS:
        if is_custom(flat.get(key)) and key not in commanded:
            option = "--body " if key == "body" else f"--set {key}="
            raise InputError(
                f"A file names the body {flat[key]}, and code is only imported when the command "
                f"names it. If you trust it, add {option}{flat[key]}."
            )
    return config


def beneath(config: Config, defaults: Settings) -> Config:
    """Fill in what the config leaves open, which includes the method `auto`."""
    given = dict(item for item in config.given().items() if item != ("method", AUTO))
    return validate(Config, defaults | given) if defaults else config


def for_method_of(above: Settings, below: Settings) -> Settings:
    """Drop from `below` the choices of its method, if `above` names another method.

    A run's config.yaml spells those choices out, and they would otherwise outlast the change.
    """
    method = below.get("method")
    replaced = METHODS.get(str(method), {}) if above.get("method", method) != method else {}
    return {key: value for key, value in below.items() if (key, value) not in replaced.items()}


def read_layer(file: Path) -> Settings:
    return layer(read_yaml(file), file.parent, once=True)


def layer(settings: Mapping[str, Any], folder: Path = Path(), once: bool = False) -> Settings:
    """Put settings under their full dotted keys, with paths made absolute from `folder`.

    With `once`, as for a file, two spellings of a key may not give it different values, and the
    settings may be a stored config.
    """
    flat: Settings = {}
    known, pairs = KEYS, list(dotted(dict(settings)))
    if once and is_stored(dict(pairs)):
        known, pairs = [*KEYS, *_STORED_KEYS], list(migrations.upgraded_config(dict(pairs)).items())
    for as_typed, value in pairs:
        if value is None and plain(as_typed) in _SECTIONS:
            continue
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        key = plain(as_typed.strip())
        if key == "difficulty" and is_table(value):
            key = "difficulty.file"
        key = _SHORT_KEYS.get(key, key)
        if key not in known:
            same_name = [other for other in KEYS if _last(other) == _last(key)]
            hint = f"Did you mean {' or '.join(same_name)}?" if same_name else suggestion(key, KEYS)
            raise InputError(f"There is no setting {as_typed}. {hint}")
        value = _anchored(key, _as_meant(key, value), folder)
        if once and key in flat and flat[key] != value:
            raise InputError(f"{key} is set twice, to {flat[key]} and to {value}. Keep one.")
        flat[key] = value
    return flat


def _as_meant(key: str, value: Any) -> Any:
    """Read choices in any letter case, and numbers such as 80% and 0,8."""
    if not isinstance(value, str) or key.endswith(_TEXT_ENDINGS):
        return value
    word = value.strip().lower()
    if key in _BODY_KEYS:
        return word if is_named(word) and not Path(value).is_dir() else value
    number = typed_rate(word) if "," in word or "%" in word else None
    return word if number is None else number


def _last(key: str) -> str:
    return key.rpartition(".")[2]


def _anchored(key: str, value: Any, folder: Path) -> Any:
    if key == "data.extra_sources" and value is not None:
        sources = value if isinstance(value, list | tuple) else [value]
        return [_anchored("data.source", source, folder) for source in sources]
    if value is None or isinstance(value, list):
        return value
    name = str(value)
    path = folder / os.path.expanduser(name)  # noqa: PTH111 (Path's version can raise)
    is_path = (
        key == "difficulty.file"
        or (
            key in _SOURCE_KEYS
            and name not in ("digits", IN_MEMORY)
            and not name.startswith("tfds:")
        )
        or (key in _BODY_KEYS and not is_named(name) and path.is_dir())
    )
    return os.path.abspath(path) if is_path else value  # noqa: PTH100 (links stay as typed)


def source_name(source: str | os.PathLike[str]) -> str:
    """Return a data source as a config holds it."""
    return str(_anchored("data.source", os.fspath(source), Path()))


def assignment(key: str, value: Any) -> str:
    """Write a setting as `--set` takes it."""
    is_text = key.endswith(_NAMING_COLUMNS) and isinstance(value, str)
    return f"{key}={value if is_text else json.dumps(value, ensure_ascii=False)}"


def parse_assignments(assignments: Iterable[str]) -> Settings:
    settings = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes key=value, got {assignment}. Example: --set epochs=10.")
        is_list = key.endswith(_LISTS_OF_COLUMNS) and value.startswith("[")
        is_text = key.endswith(_NAMING_COLUMNS) and not is_list
        settings[key] = value if is_text else parse_yaml(value, f"--set {key}")
    return settings


def validate(kind: type[_Kind], flat: Settings, flags: Iterable[str] = ()) -> _Kind:
    try:
        return kind.model_validate(nest(flat))
    except ValidationError as error:
        raise _refusal(error, flags) from None


def _refusal(error: ValidationError, flags: Iterable[str] = ()) -> InputError:
    problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"][:2])
    name = f"--{key.replace('_', '-')}" if key in flags and "." not in key else key
    if problem["type"] == "value_error":
        return InputError(f"{name} {str(problem['ctx']['error']).strip()}".strip())
    rule = problem["msg"].replace("Input should", "must")
    return InputError(f"{name} {rule}, got {problem['input']!r:.80}.")


def read_stored(file: Path) -> Resolved:
    """Read a run's config. A body that it names is not cleared for import by this."""
    stored = read_layer(file)
    # The first part of a config is a config too, with defaults for the rest.
    if not any(key.startswith("speed.") for key in stored):
        raise InputError("It ends before its last section, speed.")
    flat = validate(Config, stored).flat()
    try:
        return typed(flat)
    except ValidationError as error:
        raise _refusal(error) from None


def to_yaml(config: SharedSettings) -> str:
    usual, own = Config().flat(), config.flat()
    settings = nest({k: v for k, v in own.items() if k not in _RARE_KEYS or v != usual[k]})
    settings["speed"] = settings.pop("speed")  # it marks the end of a whole file
    return yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)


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
