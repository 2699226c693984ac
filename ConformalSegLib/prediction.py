"""What a predictor thinks of a scan. It knows no confidence."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ConformalSegLib.anatomy.checks.flaws import OBJECTION, quality_kept, texts
from ConformalSegLib.anatomy.checks.general import Checks
from ConformalSegLib.anatomy.checks.inspection import Inspection
from ConformalSegLib.basics.files import check_format, parsing
from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.drafting.clicks import Clicks
from ConformalSegLib.scan import Acquisition, Grid, Scan

FORMAT = 1
NEAR_MM = 10.0
LEAST_DISAGREEMENT = 1e-3
RULED_OUT = -8.0  # log-odds; most voxels lie below, and their exact values would be most of a stored file


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a predictor thinks of one volume, on its own grid. `Model.bounds` makes a result of it, for any confidence.

    Raises:
        ValueError: If an array has another shape or type than stated here. Calibrations keep scores as float32, and
            a tie in any other precision would fall on the wrong side of a threshold.
    """

    grid: Grid
    classes: np.ndarray  # uint8; the estimate: 0 for background, n for the n-th structure
    log_odds: np.ndarray  # float32 [structure, k, j, i], each against all other classes; for a label map, signed mm
    uncertainty: np.ndarray  # float32; variance between samples, averaged over the classes
    variance_ml: np.ndarray  # each structure's own variance, summed over the voxels
    agreement: float | None  # Dice between pairs of samples; a label map has none, and no uncertainty
    appearance: np.ndarray  # what the network sees in and around the structures
    model_sha256: str
    phase: str | None = None
    notes: tuple[str, ...] = ()
    acquisition: Acquisition = Acquisition()  # noqa: RUF009 (it is frozen)
    clicks: Clicks | None = None  # that it was drafted from
    inspection: Inspection = field(default_factory=Inspection)

    def __post_init__(self) -> None:
        structures = len(self.log_odds)
        for name, shape, dtype in (
            ("classes", self.grid.shape, np.uint8),
            ("log_odds", (structures, *self.grid.shape), np.float32),
            ("uncertainty", self.grid.shape, np.float32),
            ("variance_ml", (structures,), np.float64),
        ):
            array = getattr(self, name)
            if array.shape != shape or array.dtype != dtype:
                raise ValueError(f"{name} is {array.dtype} {array.shape}, and must be {np.dtype(dtype)} {shape}")

    def of_scan(self, scan: Scan, phase: str | None, checks: Checks, structures: Sequence[str]) -> "Prediction":
        """With what is known of the scan besides its voxels, and what the anatomy's checks make of the two together."""
        inspection = checks.inspect(scan, self.classes, self.log_odds, structures, phase)
        notes = (*scan.notes, *self.notes)
        return replace(self, phase=phase, notes=notes, acquisition=scan.acquisition, inspection=inspection)

    @property
    def objections(self) -> tuple[str, ...]:
        """Why it gets no bounds, whatever the calibration."""
        return texts(self.inspection.flaws, OBJECTION)

    @property
    def quality(self) -> float | None:
        """The agreement, lowered by each flaw."""
        return None if self.agreement is None else self.agreement * quality_kept(self.inspection.flaws)

    @property
    def volumes(self) -> tuple["Prediction", ...]:
        return (self,)

    @cached_property
    def volume_ml(self) -> np.ndarray:
        return volumes_ml(self.classes, len(self.log_odds), self.grid)

    @cached_property
    def beyond_mm(self) -> list[np.ndarray]:
        """For each structure, the distance from its estimate's outline as seen along the slices, one slice thick."""
        from scipy import ndimage

        axis, distances = self.grid.slice_axis, []
        for number in range(1, len(self.log_odds) + 1):
            absent = (self.classes != number).all(axis, keepdims=True)
            plane = absent.squeeze(axis) & (not absent.all())  # an empty estimate lies nowhere, so all is near
            beyond = ndimage.distance_transform_edt(plane, np.delete(self.grid.spacing_mm, axis))
            distances.append(beyond.reshape(absent.shape).astype(np.float32))
        return distances

    @cached_property
    def highest_log_odds(self) -> np.ndarray:
        """For each structure, over the slices: one slice thick."""
        return self.log_odds.max(1 + self.grid.slice_axis, keepdims=True)

    @cached_property
    def slice_doubt_ml(self) -> np.ndarray:
        """[structure, slice]: the structure's p(1 - p) near it, summed."""
        axis, sums = self.grid.slice_axis, []
        for log_odds, beyond_mm in zip(self.log_odds, self.beyond_mm, strict=True):
            odds = np.exp(-np.abs(np.moveaxis(log_odds, axis, 0)[:, beyond_mm.squeeze(axis) <= NEAR_MM]))
            sums.append((odds / (1 + odds) ** 2).sum(1, dtype=float))
        return np.array(sums) * self.grid.voxel_ml

    @property
    def doubt_ml(self) -> np.ndarray:
        return self.total_doubt_ml(self.slice_doubt_ml)

    def total_doubt_ml(self, slice_doubt_ml: np.ndarray) -> np.ndarray:
        """Each structure's, as a root sum of squares over the slices.

        A slice tends to be wrong as a whole. The figure grows with the samples' disagreement over the whole scan.
        """
        disagreement = 1 if self.agreement is None else max(1 - self.agreement, LEAST_DISAGREEMENT)
        return np.linalg.norm(slice_doubt_ml, axis=1) * disagreement**0.5

    def summary(self) -> dict[str, Any]:
        """Everything but the grid and the voxel arrays, as JSON."""
        return {
            "format": FORMAT,
            "variance_ml": self.variance_ml.tolist(),
            "agreement": self.agreement,
            "appearance": self.appearance.tolist(),
            "model_sha256": self.model_sha256,
            "phase": self.phase,
            "notes": list(self.notes),
            "acquisition": asdict(self.acquisition),
            "clicks": self.clicks and asdict(self.clicks),
            "inspection": self.inspection.to_json(),
        }

    @classmethod
    def assemble(
        cls, summary: dict[str, Any], grid: Grid, classes: np.ndarray, log_odds: np.ndarray, uncertainty: np.ndarray
    ) -> "Prediction":
        check_format(summary, FORMAT, "The prediction")
        return cls(
            grid,
            classes.astype(np.uint8, copy=False),
            log_odds.astype(np.float32, copy=False),
            uncertainty.astype(np.float32, copy=False),
            variance_ml=np.array(summary["variance_ml"], float),
            agreement=summary["agreement"],
            appearance=np.array(summary["appearance"], float),
            model_sha256=summary["model_sha256"],
            phase=summary["phase"],
            notes=tuple(summary["notes"]),
            acquisition=Acquisition(**summary.get("acquisition", {})),
            clicks=Clicks(**summary["clicks"]) if summary.get("clicks") else None,
            inspection=Inspection.from_json(summary.get("inspection", {})),
        )

    def save(self, path: Path, compact: bool = False) -> None:
        """A compact file rounds the log-odds to float16."""
        (np.savez_compressed if compact else np.savez)(
            path,
            summary=json.dumps(self.summary()),
            affine=self.grid.affine,
            classes=self.classes,
            log_odds=self.log_odds.astype(np.float16) if compact else self.log_odds,
            uncertainty=self.uncertainty,
        )

    @classmethod
    def load(cls, path: Path) -> "Prediction":
        with parsing(path), np.load(path) as stored:
            classes, summary = stored["classes"], json.loads(str(stored["summary"]))
            grid = Grid(classes.shape, stored["affine"])
            return cls.assemble(summary, grid, classes, stored["log_odds"], stored["uncertainty"])


@dataclass(frozen=True, eq=False)
class Cycle:
    """Every frame's estimate, and which one stands for each phase. Frames count from 1."""

    classes: np.ndarray  # [frame, k, j, i]
    volumes_ml: np.ndarray  # [frame, structure]
    frames: dict[str, int]
    chosen_by: dict[str, str]  # "model", "user", or "model, confirmed by the user"
    times_ms: tuple[float, ...] | None = None

    @property
    def confirmed(self) -> bool:
        return "model" not in self.chosen_by.values()


@dataclass(frozen=True, eq=False)
class CinePrediction:
    """What a predictor thinks of an anatomy's two phases, from a cine or from two volumes.

    Attributes:
        volumes: A prediction for each phase, in the anatomy's order.
        cycle: Every frame's estimate, if they came from a cine.
        height_cm, weight_kg: With both, measurements are also indexed to the body surface.
        sex, age_years: They choose the normal ranges.
        heart_rate_bpm: With it, the result has a cardiac output.
    """

    volumes: tuple[Prediction, ...]
    cycle: Cycle | None = None
    height_cm: float | None = None
    weight_kg: float | None = None
    sex: str | None = None
    age_years: float | None = None
    heart_rate_bpm: float | None = None


class Predictor(Protocol):
    """The costly step: a network in this process or in another."""

    def predict(self, scan: Scan, progress: Progress) -> Prediction:
        """Sample one volume."""

    def track(self, scan: Scan, progress: Progress) -> np.ndarray:
        """Class numbers for every frame of a cine, from one pass each."""


def rounded_log_odds(log_odds: np.ndarray) -> np.ndarray:
    """As a result's folder keeps them: float16, and where a structure is all but ruled out, rounded up to a half."""
    return np.where(log_odds < RULED_OUT, np.ceil(2 * log_odds) / 2, log_odds).astype(np.float16)


def voxel_counts(classes: np.ndarray, structures: int) -> np.ndarray:
    return np.bincount(classes[classes > 0], minlength=structures + 1)[1:]


def volumes_ml(classes: np.ndarray, structures: int, grid: Grid) -> np.ndarray:
    return voxel_counts(classes, structures) * grid.voxel_ml
