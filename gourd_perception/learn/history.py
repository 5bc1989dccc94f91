"""How far a run has come, and its curves."""

import csv
from dataclasses import dataclass, field
from math import sqrt
from pathlib import Path
from typing import Any

from gourd_perception.learn.loss import LOSS_NAMES
from gourd_perception.report.plots import plot_panels

SCORE_NAMES = ("map50", "map50_95")
ONE_FRUIT_STD = 0.5  # the most that a score between 0 and 1 can have


@dataclass
class History:
    identity: dict[str, Any]  # the options and data that a resumed run must share
    step: int = 0
    progress: float = 0.0
    elapsed_s: float = 0.0
    validating_s: float = 0.0  # how long the last validation took
    best: float = -1.0
    scaler: dict[str, Any] = field(default_factory=dict)
    rows: list[dict[str, float]] = field(default_factory=list)

    def admits(self, fitness: float, fruit: int) -> bool:
        """Notes a validation on so many fruit, and says whether its weights replace those kept.

        Later weights have learnt more, so earlier ones stay only if their lead is more than chance.
        """
        self.best = max(self.best, fitness)
        return fitness >= self.best - ONE_FRUIT_STD / sqrt(max(fruit, 1))

    def write_curves(self, folder: Path) -> None:
        with (folder / "curves.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, ["step", "epoch", "minutes", *LOSS_NAMES, *SCORE_NAMES])
            writer.writeheader()
            writer.writerows(self.rows)
        panels = {
            title: {
                name: (
                    [row["epoch"] for row in self.rows if name in row],
                    [row[name] for row in self.rows if name in row],
                )
                for name in names
            }
            for title, names in (("Training losses", LOSS_NAMES), ("Validation", SCORE_NAMES))
        }
        plot_panels(folder / "curves.png", "Epoch", panels)
