"""The learning curve, as a picture and as numbers."""

from pathlib import Path

import numpy as np

from ConformalSegLib.basics.files import read_json, replacing, write_json
from ConformalSegLib.reports.charts import line_chart

PICTURE, NUMBERS = "learning-curve.svg", "learning-curve.json"
Curve = list[tuple[int, float]]  # a step, and the mean loss since the one before it


def write_curve(work: Path, losses: list[float]) -> None:
    """Reduce each step's loss to at most 200 points, and write them into a run's folder."""
    windows = np.array_split(np.arange(len(losses)), min(len(losses), 200))
    steps = [int(window[-1]) + 1 for window in windows]
    means = [float(np.mean(losses[window[0] : window[-1] + 1])) for window in windows]
    write_json(work / NUMBERS, {"format": 1, "steps": steps, "losses": means}, indent=None)
    with replacing(work / PICTURE) as temporary:
        temporary.write_text(line_chart(steps, {"loss": means}, "Step", "Training loss", {}), "utf-8")


def read_curve(work: Path) -> Curve:
    """Empty before the run's first checkpoint."""
    stored = read_json(work / NUMBERS) if (work / NUMBERS).exists() else {"steps": [], "losses": []}
    return list(zip(stored["steps"], stored["losses"], strict=True))
