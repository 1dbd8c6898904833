"""The model that is being served, which follows its folder."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_selcurr.data.pictures import file_stamp
from keras_selcurr.environment import release_memory
from keras_selcurr.export.location import Location
from keras_selcurr.export.shipped import Shipped
from keras_selcurr.progress import say, warn

_POLL_SECONDS = 1


@dataclass(frozen=True)
class Version:
    """A run, or an export without a number, is version 1."""

    number: int
    model: Shipped


class Latest:
    def __init__(self, path: Path) -> None:
        self._path, self._stamp, self._failure = path, list[Any](), ""
        self._refresh()

    def _refresh(self) -> bool:
        """A version that cannot be loaded is tried again once its files change."""
        place = Location.of(self._path)
        folder = place.run.saved_model if place.run else place.folder
        stamp = [folder, *((file, file_stamp(file)) for file in sorted(folder.rglob("*")))]
        if stamp == self._stamp:
            return False
        self._stamp, model = stamp, place.load()
        model.warm_up()
        self.version = Version(1 if place.version is None else place.version, model)
        return True

    async def follow(self) -> None:
        """Requests in hand keep the version that they began with."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                if await asyncio.to_thread(self._refresh):
                    say(f"Serving version {self.version.number}.")
                    self._failure = ""
                    await asyncio.sleep(_POLL_SECONDS)
                    release_memory()
            except Exception as error:
                if str(error) != self._failure:
                    warn(f"Version {self.version.number} stays in use. {error}")
                self._failure = str(error)
