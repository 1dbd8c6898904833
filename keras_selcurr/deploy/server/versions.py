"""The model that is being served, which follows its folder."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_selcurr.data.pictures import file_stamp
from keras_selcurr.deploy.location import Location
from keras_selcurr.deploy.runtimes import Runtime
from keras_selcurr.environment import release_memory
from keras_selcurr.progress import say, warn

_POLL_SECONDS = 1


@dataclass(frozen=True)
class Version:
    """A run, or an export without a number, is version 1."""

    number: int
    model: Runtime


class LatestVersion:
    """The highest version that loads."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamp = path, list[Any]()
        self._failed: dict[Path, list[Any]] = {}
        self._refresh()

    def _refresh(self) -> bool:
        """Change to the highest version that loads, and return whether that is another.

        A version that cannot be loaded is tried again only once its files change.
        """
        is_starting, changed, errors = not self._stamp, False, dict[int, Exception]()
        for place in Location.candidates(self._path):
            number, stamp = 1 if place.version is None else place.version, _stamp(place)
            if stamp == self._stamp:
                break
            if stamp == self._failed.get(place.folder):
                continue
            try:
                model = place.load()
                model.warm_up()
            except Exception as error:
                self._failed[place.folder], errors[number] = stamp, error
                continue
            self.version, self._stamp, changed = Version(number, model), stamp, True
            break
        if is_starting and not changed:
            raise errors[max(errors)]
        for number, cause in errors.items():
            warn(f"Version {number} is passed over until its files change. {cause}")
        return changed

    async def follow(self) -> None:
        """Look for a new version every second. Requests in hand keep the one they began with."""
        failure = ""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                if await asyncio.to_thread(self._refresh):
                    say(f"Serving version {self.version.number}.")
                    await asyncio.sleep(_POLL_SECONDS)
                    release_memory()
                failure = ""
            except Exception as error:
                if str(error) != failure:
                    warn(f"Version {self.version.number} stays in use. {error}")
                failure = str(error)


def _stamp(place: Location) -> list[Any]:
    folder = place.run.saved_model if place.run else place.folder
    return [folder, *((file, file_stamp(file)) for file in sorted(folder.rglob("*")))]
