"""`model.json`: all that is known of a model but its weights and its calibration."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ConformalSegLib.anatomy.structures import Structure, structures_from
from ConformalSegLib.basics.files import check_format, parsing, sha256_of
from ConformalSegLib.conformal.applicability import Domain
from ConformalSegLib.errors import InputError

FORMAT = 2
EXTERNAL_KINDS = ("labels", "probabilities", "logits")
DESCRIPTION, WEIGHTS, CALIBRATION, CARD = "model.json", "weights.safetensors", "calibration.json", "README.md"
_RANGES = {
    "pixel_mm": (1e-3, 1e3),
    "fade_per_mm": (0.0, 1e3),
    "fade_beyond_mm": (0.0, 1e3),
    "samples": (2, 100),
    "views": (1, 8),
    "margin_mm": (0.0, 1e3),
}


@dataclass(frozen=True)
class Settings:
    """With the weights, these decide every prediction."""

    network: str
    pixel_mm: float
    one_component: bool = False  # keep the largest connected object
    fade_per_mm: float = 0.0  # in format 1, scores can fall with the distance from that object's outline
    fade_beyond_mm: float = 5.0
    samples: int = 10
    views: int = 4  # mirror images that the samples are dealt to
    margin_mm: float = 12.0  # at least this much around the located structures is sampled
    seed: int = 0
    scaling: str = "volume"  # which percentiles set the grey scale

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

    outside: str  # one of EXTERNAL_KINDS
    values: Sequence[int]  # each structure's label value or channel in them
    other_labels: bool = False  # whether they may hold more, which count as background


def model_title(name: str, synthetic: bool) -> str:
    return f"{name} (synthetic)" if synthetic else name


@dataclass(frozen=True, eq=False)
class Description:
    name: str
    structures: tuple[Structure, ...]
    settings: Settings | ExternalSettings
    domain: Domain
    weights_sha256: str | None
    trained_on: frozenset[str]  # fingerprints of scans
    synthetic: bool
    stored: dict[str, Any]

    @classmethod
    def from_json(cls, stored: dict[str, Any], source: object) -> "Description":
        with parsing(source):
            check_format(stored, FORMAT, source)
            if not isinstance(stored["data"]["convention"], str):
                raise ValueError("its convention is not text")
            return cls(
                str(stored["name"]),
                structures_from(stored["structures"]),
                (ExternalSettings if "outside" in stored["settings"] else Settings)(**stored["settings"]),
                Domain.from_json(stored["domain"]),
                None if "outside" in stored["settings"] else stored["checksums"][WEIGHTS],
                frozenset(stored["data"]["scans"]),
                bool(stored["data"]["synthetic"]),
                stored,
            )

    @classmethod
    def new(
        cls,
        name: str,
        structures: tuple[Structure, ...],
        settings: Settings | ExternalSettings,
        domain: Domain,
        weights: bytes | None,
        **about: Any,
    ) -> "Description":
        """`about` holds `data`, `training` and `licence`."""
        stored = {
            "format": FORMAT,
            "name": name,
            "structures": {structure.name: structure.label for structure in structures},
            "settings": asdict(settings),
            "checksums": {WEIGHTS: hashlib.sha256(weights).hexdigest()} if weights else {},
            **about,
            "domain": domain.to_json(),
        }
        return cls.from_json(json.loads(json.dumps(stored)), name)

    @cached_property
    def sha256(self) -> str:
        """Names the predictor. It hashes what the file says, so that later releases compute the same."""
        return sha256_of([self.stored[key] for key in ("structures", "settings", "domain", "checksums")])

    @property
    def external_kind(self) -> str | None:
        """The kind of another tool's prediction that it needs; None if it has a network."""
        return self.settings.outside if isinstance(self.settings, ExternalSettings) else None

    @property
    def network(self) -> Settings:
        if isinstance(self.settings, ExternalSettings):
            raise InputError(f"{self.name} has no network: it only puts bounds on another tool's predictions.")
        return self.settings

    @property
    def structure_names(self) -> list[str]:
        return [structure.name for structure in self.structures]

    @property
    def title(self) -> str:
        return model_title(self.name, self.synthetic)

    def labels_of(self, classes: np.ndarray) -> np.ndarray:
        """Class numbers as the structures' own label values."""
        labels = [0, *(structure.label for structure in self.structures)]
        return (
            classes
            if labels == list(range(len(labels)))
            else np.array(labels, np.min_scalar_type(max(labels)))[classes]
        )
