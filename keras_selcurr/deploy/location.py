"""What a folder holds: a run, an export, or numbered versions of one. No runtime is loaded."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from keras_selcurr.deploy import about_file
from keras_selcurr.deploy.folder import EXPORT_AGAIN, read_about, verify_export
from keras_selcurr.environment import start_tensorflow
from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn
from keras_selcurr.runs import damage
from keras_selcurr.runs.config.schema import TEXT, DataSettings
from keras_selcurr.runs.facts import Facts
from keras_selcurr.selection.model import ModelRecord

if TYPE_CHECKING:
    from keras_selcurr.deploy.runtimes import Runtime
    from keras_selcurr.runs.folder import RunFolder

_INDEX_ENDING = (0xDB4775248B80FB57).to_bytes(8, "little")  # of TensorFlow's sorted tables


@dataclass(frozen=True)
class Location:
    """A finished `run`, or else the `folder` of an export, which may be a numbered `version`."""

    folder: Path
    run: "RunFolder | None" = None
    version: int | None = None

    @classmethod
    def of(cls, path: Path) -> Self:
        """Find the model at `path`. Of numbered versions, that is the highest that is whole."""
        places, problems = cls.candidates(path), list[str]()
        for place in places if len(places) > 1 else ():
            try:
                _check_whole(place.folder)
            except InputError as error:
                problems.append(f"Version {place.version} is passed over. {error}")
                continue
            for problem in problems:
                warn(problem)
            return place
        return places[0]  # if it is damaged, whatever reads it names the file

    @classmethod
    def candidates(cls, path: Path) -> list[Self]:
        """List the run or export at `path`, or else its versions from the highest down."""
        if about_file(path).exists():
            return [cls(path, version=int(path.name) if path.name.isdecimal() else None)]
        if not (path / "run.json").exists() and (found := versions(path)):
            return [cls(found[number], version=number) for number in sorted(found, reverse=True)]
        from keras_selcurr.runs.folder import RunFolder  # slow to import

        if not RunFolder(path).is_run:
            problem = "is neither a run nor an export" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}. Give the folder that train or export wrote.")
        return [cls(path, RunFolder.finished(path))]

    def facts(self) -> Facts | None:
        return self.run.facts() if self.run else read_about(self.folder).facts()

    def record(self) -> ModelRecord:
        return self.run.record() if self.run else read_about(self.folder)

    def settings(self) -> DataSettings:
        """Return the settings by which a table of inputs is read."""
        if self.run:
            return self.run.config().data
        about = read_about(self.folder)
        target = about.decision.target
        own = {k: v for k, v in target.stored().items() if k in DataSettings.model_fields}
        if about.input and about.input.kind == TEXT and about.columns:  # training may have found it
            own["text_column"] = next(iter(about.columns))
        return DataSettings(**(about.input.columns if about.input else {}) | own).for_target(target)

    def load(self) -> "Runtime":
        """Load the model in the runtime that starts soonest."""
        from keras_selcurr.deploy.quick import quick_runtime
        from keras_selcurr.deploy.runtimes import RUNTIMES

        if self.run:
            if quick := quick_runtime(self.run):
                return quick
        elif runtime := RUNTIMES.get(read_about(self.folder).export or ""):
            return runtime(self.folder)
        start_tensorflow()
        from keras_selcurr.deploy.saved_model_runtime import SavedModelRuntime

        return SavedModelRuntime(self.run or self.folder)


def versions(path: Path) -> dict[int, Path]:
    numbered = (folder for folder in path.glob("*/") if folder.name.isdecimal())
    return {int(folder.name): folder for folder in numbered if about_file(folder).exists()}


def _check_whole(folder: Path) -> None:
    """Refuse an export that is damaged or half copied, without importing TensorFlow."""
    about = read_about(folder)
    if verify_export(folder):
        return
    # A copy may have stopped before the checksums.
    if about.export:
        Location(folder).load()
        return
    with damage.reading(graph := folder / "saved_model.pb", EXPORT_AGAIN):
        _check_protobuf(graph.read_bytes())
    with damage.reading(index := folder / "variables/variables.index", EXPORT_AGAIN):
        if not index.read_bytes().endswith(_INDEX_ENDING):
            raise EOFError
    with damage.reading(data := index.with_suffix(".data-00000-of-00001"), EXPORT_AGAIN):
        if not data.stat().st_size:
            raise EOFError


def _check_protobuf(content: bytes) -> None:
    """Raise if a message is empty or ends in the middle of a field."""
    from google.protobuf.empty_pb2 import Empty  # every runtime brings it

    if not Empty().ParseFromString(content):
        raise EOFError
