"""What an audit found, as rows, sentences and the sections of a page."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_selcurr.data.examples import Examples, beside
from keras_selcurr.data.pictures import PREVIEW_SIDE, thumbnail
from keras_selcurr.data.readers.base import Reader

_SHOWN_FINDINGS = 100
_SHOWN_COPIES = 6
_OWN_COLUMNS = ["example", "label", "suggested", "doubt", "finding", "same_as", "split", "line"]
# Enough detail to judge a label, once the picture is enlarged.
_ENLARGED_SIDE = 320
_HEADINGS = {
    "wrong-label": "Labels that look wrong",
    "conflicting-duplicate": "Duplicates with different labels",
    "across-splits": "Duplicates in different splits",
    "outlier": "Outliers",
    "duplicate": "Other duplicates",
    "cannot-be-judged": "Cannot be judged",
}
_ADVICE = {
    "wrong-label": "A model that has not seen these finds their labels very unlikely. "
    "Check each: the model errs too.",
    "conflicting-duplicate": "At most one label of each set can be right.",
    "across-splits": "A test on what the model has trained on flatters it. Keep each set in one "
    "split.",
    "outlier": "These are far from all other examples. They may be rare, or may not belong here.",
    "duplicate": "These do little harm while each set stays in one split. A group column keeps it "
    "there.",
    "cannot-be-judged": "Nothing else has the class of these, so no model can check their labels. "
    "Look for a misspelt class, or add examples of it.",
}


@dataclass(frozen=True)
class Findings:
    """The arrays go by the `examples`, and `order` has their rows, the most doubtful first.

    Examples with one number in `copies` are duplicates, and may lie `across` splits.
    """

    examples: Examples
    classes: list[str]
    order: np.ndarray
    doubt: np.ndarray
    suggested: np.ndarray
    finding: np.ndarray
    copies: np.ndarray
    across: np.ndarray
    distances: np.ndarray
    reader: Reader

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yield the rows of the audit's table.

        `same_as` names the first of an example's duplicates, which is the same for them all. A
        table's examples come with their `line` and their other cells.
        """
        e, sizes = self.examples, np.bincount(self.copies)
        firsts, has_splits = np.unique(self.copies, return_index=True)[1], any(e.declared)
        has_texts, lines = isinstance(e.inputs[0], str), e.lines(range(len(e)))
        has_lines, own = any(lines), [*_OWN_COLUMNS, *["text"] * has_texts]
        given = e.cells(range(len(e)), self.reader.embedding_columns)
        repeated = [e.label_names(self.classes), e.declared.tolist(), e.names.tolist()]
        repeated += [e.inputs[:].tolist()] if has_texts else []
        cells = beside(own, {h: column for h, column in given.items() if column not in repeated})
        for row in self.order.tolist():
            copies = self.copies[row]
            yield {
                "example": e.names[row],
                "label": self.classes[e.labels[row]],
                "suggested": self.classes[self.suggested[row]],
                "doubt": float(f"{self.doubt[row]:.7g}"),
                "finding": str(self.finding[row]),
                **({"text": e.inputs[row]} if has_texts else {}),
                "same_as": e.names[firsts[copies]] if sizes[copies] > 1 else "",
                **({"split": e.declared[row]} if has_splits else {}),
                **({"line": lines[row]} if has_lines else {}),
                **{header: column[row] for header, column in cells.items()},
            }

    def counts(self) -> dict[str, int]:
        kinds = [name for name in _HEADINGS if name != "across-splits"]
        found = {name.replace("-", "_"): int(np.sum(self.finding == name)) for name in kinds}
        return {"examples": len(self.order), **found, "across_splits": int(self.across.sum())}

    def summary(self) -> str:
        n = {name: f"{count:,}" for name, count in self.counts().items()}
        across = f" Duplicates in more than one split: {n['across_splits']}."
        alone = f" Cannot be judged, as nothing else has their class: {n['cannot_be_judged']}."
        return (
            f"Of {n['examples']} examples, the labels of {n['wrong_label']} look wrong. "
            f"Duplicates with different labels: {n['conflicting_duplicate']}. Other duplicates: "
            f"{n['duplicate']}. Outliers: {n['outlier']}."
            + (across if any(self.examples.declared) else "")
            + (alone if "cannot-be-judged" in self.finding else "")
        )

    @property
    def has_pictures(self) -> bool:
        return np.ndim(self.examples.inputs[0]) > 1

    def how_to_correct(self) -> str:
        """Say where a wrong label is changed, which depends on how the examples are named."""
        if (place := self.examples.place(0)) or str(self.examples.names[0]).isdecimal():
            counted = "" if place else " Rows are counted from 0."
            return (
                "Where a label is wrong, correct it in your data, at the place that is named below "
                f"the example.{counted} Delete any rows last, as that moves the others."
            )
        return (
            "Where a label is wrong, find the example by the name below it, and move its file to "
            "the folder of the right class."
        )

    def sections(self) -> Iterator[dict[str, Any]]:
        """Yield the page's sections, each with `sets` of previews and their `total` number."""
        conflicting = self.finding == "conflicting-duplicate"
        masks = {name: self.finding == name for name in _HEADINGS}
        masks |= {"across-splits": self.across & ~conflicting}
        masks["duplicate"] &= ~self.across
        for name, mask in masks.items():
            order = np.argsort(-self.distances) if name == "outlier" else self.order
            rows, are_sets = order[mask[order]].tolist(), "duplicate" in name or "splits" in name
            keys = list(dict.fromkeys(self.copies[rows].tolist())) if are_sets else rows
            sets = (
                np.flatnonzero(self.copies == key)[:_SHOWN_COPIES] if are_sets else [key]
                for key in keys[:_SHOWN_FINDINGS]
            )
            if keys:
                yield {
                    "heading": _HEADINGS[name],
                    "advice": _ADVICE[name],
                    "total": len(keys),
                    "are_sets": are_sets,
                    "sets": [[self._shown(row) for row in members] for members in sets],
                }

    def _shown(self, row: int) -> dict[str, str]:
        e = self.examples
        shown = {
            "name": e.names[row],
            "label": self.classes[e.labels[row]],
            "split": e.declared[row],
        }
        if self.suggested[row] != e.labels[row]:
            shown["suggested"] = self.classes[self.suggested[row]]
        example = e.inputs[row]
        if self.has_pictures and max(example.shape[:2]) > PREVIEW_SIDE:
            place = {"place": found} if (found := e.place(row)) else {}
            return shown | place | {"jpeg": thumbnail(example, _ENLARGED_SIDE, "JPEG")}
        return shown | self.reader.shown(e, row)
