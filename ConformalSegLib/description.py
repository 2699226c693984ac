"""`model.json`: all that is known of a model but its weights and its calibration."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ConformalSegLib.anatomy import anatomy_named
from ConformalSegLib.anatomy.plain import Anatomy
from ConformalSegLib.anatomy.structures import Structure, structures_from
from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.conformal.applicability import Domain
from ConformalSegLib.errors import InputError

EXTERNAL_KINDS = ("labels", "probabilities", "logits")
DESCRIPTION, WEIGHTS, CALIBRATION, CARD = "model.json", "weights.safetensors", "calibration.json", "README.md"
PREDICTOR_KEYS = ("structures", "settings", "domain", "checksums")
_RANGES = {
    "pixel_mm": (1e-3, 1e3),
    "fade_per_mm": (0.0, 1e3),
    "fade_beyond_mm": (0.0, 1e3),
    "samples": (2, 100),
    "views": (1, 8),
    "margin_mm": (0.0, 1e3),
    "locating_zoom": (1.0, 4.0),
    "locating_step": (1, 4),
}


@dataclass(frozen=True)
class Settings:
    """With the weights, these decide every prediction."""

    network: str
    pixel_mm: float
    one_component: bool = False  # keep the largest connected object
    fade_per_mm: float = 0.0  # how fast scores fall with the distance from that object's outline
    fade_beyond_mm: float = 5.0
    samples: int = 10
    views: int = 4  # mirror images that the samples are dealt to
    margin_mm: float = 12.0  # at least this much around the located structures is sampled
    seed: int = 0
    scaling: str = "volume"  # which percentiles set the grey scale
    locating_zoom: float = 1.0  # the locating pass first tries pixels this many times as large,
    locating_step: int = 1  # and one slice in this many

    def __post_init__(self) -> None:
        for name, (lowest, highest) in _RANGES.items():
            if not lowest <= (value := getattr(self, name)) <= highest or (
                isinstance(lowest, int) and not isinstance(value, int)
            ):
                raise ValueError(f"{name} is {value}, not a number of the kind from {lowest} to {highest}")
        if not isinstance(self.network, str) or not isinstance(self.scaling, str):
            raise ValueError("the network and the scaling are not names")


@dataclass(frozen=True)
class ExternalSettings:
    """In place of a network: how another tool's files are read."""

    kind: str  # one of EXTERNAL_KINDS
    values: Sequence[int]  # each structure's label value or channel in them
    other_labels: bool = False  # whether they may hold more, which count as background


@dataclass(frozen=True)
class DraftSettings:
    """In place of a network: a draft from the reader's clicks."""

    draft: str = "bright-pools"  # names the method with all its constants, since calibrations rest on them

    def __post_init__(self) -> None:
        if self.draft != DraftSettings.draft:
            raise InputError(f"This release has no draft named {self.draft!r}. Update ConformalSeg.")


AnySettings = Settings | ExternalSettings | DraftSettings


@dataclass(frozen=True)
class TrainingData:
    credit: str = "not stated"
    convention: str = ""  # how its labels were drawn
    synthetic: bool = False
    patients: int = 0
    scans: frozenset[str] = frozenset()  # fingerprints

    def __post_init__(self) -> None:
        if not isinstance(self.convention, str):
            raise ValueError("its convention is not text")


@dataclass(frozen=True)
class OutOfFold:
    patients: int
    dice: Sequence[float]  # of each structure


@dataclass(frozen=True)
class TrainingRun:
    recipe: Mapping[str, str | float]
    started_from: str | None  # the checksum of the weights that it began with
    out_of_fold: OutOfFold | None


def model_title(name: str, synthetic: bool) -> str:
    return f"{name} (synthetic)" if synthetic else name


@dataclass(frozen=True, eq=False)
class Description:
    """Make one with `new` or `from_content`.

    The structures, settings, domain and checksums name the predictor, and calibrations rest on their hash. They are
    kept as they were first written, so that every later release computes the same hash.
    """

    name: str
    anatomy: Anatomy
    licence: str
    data: TrainingData
    training: TrainingRun | None
    _predictor: Mapping[str, Any] = field(repr=False)
    structures: tuple[Structure, ...] = field(init=False)
    settings: AnySettings = field(init=False)
    domain: Domain = field(init=False)
    weights_sha256: str | None = field(init=False)

    def __post_init__(self) -> None:
        settings = _settings_from_json(self._predictor["settings"])
        parsed = {
            "structures": structures_from(self._predictor["structures"]),
            "settings": settings,
            "domain": Domain.from_json(self._predictor["domain"]),
            "weights_sha256": self._predictor["checksums"][WEIGHTS] if isinstance(settings, Settings) else None,
        }
        for name, value in parsed.items():
            object.__setattr__(self, name, value)

    @classmethod
    def new(
        cls,
        name: str,
        anatomy: Anatomy,
        structures: Sequence[Structure],
        settings: AnySettings,
        domain: Domain,
        *,
        data: TrainingData,
        weights: bytes | None = None,
        licence: str = "not stated",
        training: TrainingRun | None = None,
    ) -> "Description":
        predictor = {
            "structures": {structure.name: structure.label for structure in structures},
            "settings": _settings_json(settings),
            "domain": domain.to_json(),
            "checksums": {WEIGHTS: hashlib.sha256(weights).hexdigest()} if weights else {},
        }
        return cls(name, anatomy, licence, data, training, json.loads(json.dumps(predictor)))

    def with_domain(self, domain: Domain, **checksums: str) -> "Description":
        """Another predictor, to which no earlier calibration applies."""
        changes = {"domain": domain.to_json(), "checksums": self._predictor["checksums"] | checksums}
        return replace(self, _predictor={**self._predictor, **json.loads(json.dumps(changes))})

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> "Description":
        training = None
        if run := content["training"]:
            recipe = {key: value for key, value in run.items() if key not in ("started_from", "out_of_fold")}
            training = TrainingRun(recipe, run["started_from"], run["out_of_fold"] and OutOfFold(**run["out_of_fold"]))
        return cls(
            str(content["name"]),
            anatomy_named(content["anatomy"]),
            str(content["licence"]),
            TrainingData(**content["data"] | {"scans": frozenset(content["data"]["scans"])}),
            training,
            {key: content[key] for key in PREDICTOR_KEYS},
        )

    def content(self) -> dict[str, Any]:
        """All that it says, as JSON."""
        training = None
        if run := self.training:
            out_of_fold = run.out_of_fold and asdict(run.out_of_fold)
            training = {**run.recipe, "started_from": run.started_from, "out_of_fold": out_of_fold}
        return {
            "name": self.name,
            "anatomy": self.anatomy.name,
            "licence": self.licence,
            "training": training,
            "data": asdict(self.data) | {"scans": sorted(self.data.scans)},
            **self._predictor,
        }

    @cached_property
    def sha256(self) -> str:
        """Names the predictor."""
        return sha256_of([self._predictor[key] for key in PREDICTOR_KEYS])

    @property
    def external_kind(self) -> str | None:
        """The kind of another tool's prediction that it needs; None if it makes its own."""
        return self.settings.kind if isinstance(self.settings, ExternalSettings) else None

    @property
    def takes_clicks(self) -> bool:
        """Whether it drafts from a reader's clicks, in place of a network."""
        return isinstance(self.settings, DraftSettings)

    @property
    def has_network(self) -> bool:
        return isinstance(self.settings, Settings)

    @property
    def network(self) -> Settings:
        if isinstance(self.settings, DraftSettings):
            raise InputError(f"{self.name} has no network: it drafts from a reader's clicks.")
        if isinstance(self.settings, ExternalSettings):
            raise InputError(f"{self.name} has no network: it only puts bounds on another tool's predictions.")
        return self.settings

    @property
    def structure_names(self) -> list[str]:
        return [structure.name for structure in self.structures]

    @property
    def labels(self) -> dict[str, int]:
        return {structure.name: structure.label for structure in self.structures}

    @property
    def title(self) -> str:
        return model_title(self.name, self.data.synthetic)

    def labels_of(self, classes: np.ndarray) -> np.ndarray:
        """Class numbers as the structures' own label values."""
        labels = [0, *self.labels.values()]
        if labels == list(range(len(labels))):
            return classes
        return np.array(labels, np.min_scalar_type(max(labels)))[classes]


def _settings_json(settings: AnySettings) -> dict[str, Any]:
    if isinstance(settings, ExternalSettings):
        return {"outside": settings.kind, "values": settings.values, "other_labels": settings.other_labels}
    return asdict(settings)


def _settings_from_json(stored: Mapping[str, Any]) -> AnySettings:
    if "outside" in stored:
        return ExternalSettings(stored["outside"], stored["values"], stored["other_labels"])
    return DraftSettings(**stored) if "draft" in stored else Settings(**stored)
