"""What docs/trials/ keeps of a run: a row of a table and, for some tables, its test answers."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_selcurr.runs.config.resolved import NetworkConfig
from keras_selcurr.runs.folder import History
from keras_selcurr.selection.metrics import evaluate
from keras_selcurr.selection.predictions import Predictions
from keras_selcurr.selection.rules import fit_rule
from keras_selcurr.selection.rules.rule import Goal, Rule

COVERAGES = (90, 80, 70)
SELECTORS = ("softmax", "head")
Row = dict[str, Any]


def read_table(table: Path) -> list[Row]:
    return list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []


@dataclass(frozen=True)
class Outcome:
    """A finished run. `history` has each epoch's `step`, `accuracy` and `val_loss`."""

    config: NetworkConfig
    precision: str
    history: History
    validation: Predictions
    test: Predictions
    core_seconds: int | None = None

    def add_to(self, table: Path, detailed: bool) -> None:
        row = self._figures()
        table.parent.mkdir(parents=True, exist_ok=True)
        if detailed:
            name = f"{table.stem}-{row['arm']}-{row['seed']}.npz"
            np.savez_compressed(table.with_name(name), **self._details())
        with table.open("a") as file:
            writer = csv.DictWriter(file, list(row), lineterminator="\n")
            if not file.tell():
                writer.writeheader()
            writer.writerow({k: f"{v:.5g}" if isinstance(v, float) else v for k, v in row.items()})

    def _rule(self, selector: str, coverage: float) -> Rule:
        return fit_rule(self.validation.by(selector), Goal(coverage))

    def _by_selector(self, selector: str) -> Row:
        names = ["validation_aurc", "aurc", *(f"risk_{coverage}" for coverage in COVERAGES)]
        values: list[float | None] = [None] * len(names)
        if selector in self.test.scores:
            validation, test = self.validation.by(selector), self.test.by(selector)
            rules = [self._rule(selector, coverage / 100) for coverage in COVERAGES]
            values = [evaluate(split, rules[0]).aurc for split in (validation, test)]
            values += [evaluate(test, rule).selective_risk for rule in rules]
        return {f"{selector}_{name}": value for name, value in zip(names, values, strict=True)}

    def _figures(self) -> Row:
        config = self.config
        test = evaluate(self.test.by("softmax"), self._rule("softmax", config.coverage))
        selective = config.objective.aims_at_coverage
        return {
            "arm": config.name or config.method,
            "seed": config.seed,
            "steps": self.history[-1]["step"],
            "precision": self.precision,
            "training_error": 1 - self.history[-1]["accuracy"],
            "error": 1 - test.accuracy,
            **self._by_selector("softmax"),
            **self._by_selector("head"),
            "violation": abs((test.head_coverage or 0) - config.coverage) if selective else None,
            "ece_unscaled": test.ece_unscaled,
            "ece": None if self.test.temperature == 1 else test.ece,
            "core_seconds": self.core_seconds,
        }

    def _details(self) -> Row:
        """Return the validation losses, and what pairs this run with another on each test example.

        That is whether it is wrong, its rank by each selector, and whether that accepts it.
        """
        arrays: Row = {key: [row[key] for row in self.history] for key in ("step", "val_loss")}
        arrays["wrong"] = self.test.wrong
        for selector in (name for name in SELECTORS if name in self.test.scores):
            rule = self._rule(selector, self.config.coverage)
            ranks = np.unique(self.test.scores[selector], return_inverse=True)[1]
            arrays[f"{selector}_rank"] = ranks.astype(np.min_scalar_type(len(ranks)))
            arrays[f"{selector}_accepts"] = rule.accepts(self.test.by(selector))
        return arrays
