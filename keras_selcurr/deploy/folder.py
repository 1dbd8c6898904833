"""The files of ours in an export: selcurr.json, the checksums, and a SavedModel's cut.

A SavedModel's graph holds every selector. It reads which one to use, and the thresholds, from two
small asset files as it is loaded, so `calibrate` can change them without TensorFlow. Costs and the
way to accept tags are part of the graph.
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from keras_selcurr import files
from keras_selcurr.deploy import EXTRA, about_file
from keras_selcurr.report.promises import promises
from keras_selcurr.runs import damage, migrations
from keras_selcurr.runs.records import ExportRecord
from keras_selcurr.selection.model import ModelRecord

EXPORT_AGAIN = "export the run again."
CUT = "cut.txt"
ABOUT = "about.txt"
_ASSETS = "assets"
_SELECTORS = "selectors.json"


def read_about(folder: Path) -> ExportRecord:
    with damage.reading(file := about_file(folder), EXPORT_AGAIN):
        about = ExportRecord.model_validate(migrations.upgraded_record(files.read_json(file)))
        about.facts()
    return about


def write_about(file: Path, about: ExportRecord) -> None:
    files.write_text(file, files.to_json(described(about)))


def described(about: ExportRecord) -> dict[str, Any]:
    """Return the content of selcurr.json, which words any `promises` but the usual one."""
    content = {key: value for key, value in about.as_json().items() if key != "promises"}
    has_misses = about.certificate and about.certificate.max_misses
    is_usual = about.decision.gives_likeliest_class and not has_misses
    lines = [] if is_usual else promises(about.rule, about.decision)
    return content | ({"promises": lines} if lines else {})


def seal_export(folder: Path) -> None:
    damage.seal(folder, about_file(folder).with_name(damage.CHECKSUMS))


def verify_export(folder: Path) -> bool:
    """Refuse one that is damaged, or is still being copied. False where it has no checksums."""
    return damage.verify(folder, about_file(folder).with_name(damage.CHECKSUMS), EXPORT_AGAIN)


def write_assets(folder: Path, selectors: list[str], about: ExportRecord) -> None:
    """Write the cut: a line with the selector's place, and then one for each answer's threshold."""
    thresholds = about.rule.thresholds(about.answer_names).astype("float32").tolist()
    lines = [selectors.index(about.selector), *thresholds]
    files.write_text(folder / CUT, "".join(f"{line!r}\n" for line in lines))
    files.write_text(folder / ABOUT, json.dumps(described(about)) + "\n")


def write_extras(folder: Path, selectors: list[str], about: ExportRecord) -> None:
    write_about(about_file(folder), about)
    files.write_text(folder / EXTRA / _SELECTORS, files.to_json(selectors))


def can_recut(folder: Path, model: ModelRecord) -> bool:
    """Return whether the SavedModel reads its cut from assets, and can rank as the model does."""
    listing = folder / EXTRA / _SELECTORS
    has_selector = listing.exists() and model.selector in files.read_json(listing)
    about = read_about(folder)
    return has_selector and (about.decision, about.gate) == (model.decision, model.gate)


def recut(old: Path, new: Path, model: ModelRecord) -> None:
    """Copy a SavedModel with a new cut. No file changes in place, so large ones are only linked."""
    linked_copy(old, new)
    selectors = files.read_json(old / EXTRA / _SELECTORS)
    kept = {k: v for k, v in read_about(old).as_json().items() if k not in ModelRecord.model_fields}
    about = ExportRecord(**kept | model.as_json())
    write_assets(new / _ASSETS, selectors, about)
    write_extras(new, selectors, about)


def write_steered(folder: Path, lowest: float) -> None:
    """Steer an export in place. A SavedModel then reads the thresholds itself as it is loaded."""
    about, file = read_about(folder), about_file(folder)
    if (steered := about.steered(lowest)) is about:
        return
    listing, assets = folder / EXTRA / _SELECTORS, folder / _ASSETS
    changed = [file, *([assets / CUT, assets / ABOUT] if listing.exists() else [])]
    with damage.changing(folder, file.with_name(damage.CHECKSUMS), changed):
        if listing.exists():
            write_assets(assets, files.read_json(listing), steered)
        write_about(file, steered)  # last, so that a run of this which was killed is done again


def linked_copy(old: Path, new: Path) -> None:
    shutil.copytree(old, new, copy_function=_link)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # the file system has no hard links
        shutil.copyfile(source, target)
