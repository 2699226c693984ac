"""How a network is trained: the presets, and a plan for data that has none."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ConformalSegLib.anatomy.heart import ACDC_LABELS
from ConformalSegLib.description import Settings
from ConformalSegLib.errors import choose
from ConformalSegLib.scan import Grid


@dataclass(frozen=True)
class Recipe:
    pixel_mm: float
    patch: int = 128
    network: str = "lean-unet"
    loss: str = "ce-dice"
    steps: int = 6000
    batch: int = 16
    learning_rate: float = 3e-3
    seed: int = 0
    optimiser: str = "muon"
    schedule: str = "linear"
    scaling: str = "volume"


@dataclass(frozen=True)
class Preset:
    recipe: Recipe
    labels: Mapping[str, int]
    one_component: bool = False  # the structures together form one connected object
    synthetic: bool = False
    folds: int | None = None
    locating_zoom: float = 1.0  # like the next, one of the model's `Settings`
    locating_step: int = 1

    def settings(self) -> Settings:
        """Those of the model that it trains."""
        return Settings(
            self.recipe.network,
            self.recipe.pixel_mm,
            self.one_component,
            scaling=self.recipe.scaling,
            locating_zoom=self.locating_zoom,
            locating_step=self.locating_step,
        )


PRESETS = {
    "cardiac-cine": Preset(Recipe(pixel_mm=1.4), ACDC_LABELS, one_component=True, locating_zoom=1.6, locating_step=2),
    "condenseunet-acdc": Preset(
        Recipe(
            1.4,
            network="condenseunet",
            steps=100_000,
            learning_rate=1e-3,
            optimiser="adam",
            schedule="step",
            scaling="slice",
        ),
        ACDC_LABELS,
        one_component=True,
        folds=5,
    ),
    "amniotic-fluid": Preset(
        Recipe(2.0, network="unet", loss="bce", steps=20_000, learning_rate=1e-3, optimiser="adam"),
        {"amniotic_fluid": 1},
    ),
    "phantom": Preset(Recipe(pixel_mm=2.5, patch=64, network="tiny-unet", steps=2500), {"fluid": 1}, synthetic=True),
}


def work_folder(out: Path) -> Path:
    """Beside the model, never in it: checkpoints, and files that name patients."""
    return out.resolve().with_name(f"{out.resolve().name}.training")


def preset_named(name: str) -> Preset:
    return choose(PRESETS, name, "preset")


def chosen_preset(
    name: str | None, grids: Iterable[Grid], start: Settings | None, changes: Mapping[str, Any]
) -> Preset:
    """The named preset, else a plan that fits the starting model or the data; then the changes that are not None."""
    preset = preset_named(name) if name else Preset(planned(list(grids)), {})
    if start and not name:
        recipe = replace(preset.recipe, pixel_mm=start.pixel_mm, network=start.network, scaling=start.scaling)
        preset = Preset(
            recipe, {}, start.one_component, locating_zoom=start.locating_zoom, locating_step=start.locating_step
        )
    return replace(preset, recipe=replace(preset.recipe, **{key: x for key, x in changes.items() if x is not None}))


def planned(grids: Sequence[Grid]) -> Recipe:
    """The median pixel size, coarsened until a patch spans a third of the image."""
    pixel_mm = np.median([np.delete(grid.spacing_mm, grid.slice_axis).mean() for grid in grids])
    side_mm = np.median([np.delete(grid.spacing_mm * grid.shape, grid.slice_axis).max() for grid in grids])
    pixel_mm = max(pixel_mm, side_mm / 3 / Recipe.patch)
    patch = min(max(16 * math.ceil(side_mm / pixel_mm / 16), 32), Recipe.patch)
    return Recipe(round(float(pixel_mm), 3), patch)
