"""The learning curve."""

from pathlib import Path

import numpy as np

from ConformalSegLib.basics.files import replacing
from ConformalSegLib.reports.charts import line_chart


def write_curve(path: Path, losses: list[float]) -> None:
    windows = np.array_split(np.arange(len(losses)), min(len(losses), 200))
    means = [float(np.mean(losses[window[0] : window[-1] + 1])) for window in windows]
    with replacing(path) as temporary:
        temporary.write_text(
            line_chart([w[-1] + 1 for w in windows], {"loss": means}, "Step", "Training loss", {}), "utf-8"
        )
