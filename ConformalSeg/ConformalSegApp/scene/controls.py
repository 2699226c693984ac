"""What the user has set for one result."""

import json
from dataclasses import dataclass

from ConformalSegLib.io.study_file import normal_from_json, normal_json
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.result import Normal, Result

CONTROLS = "ConformalSeg.Controls"  # an attribute of the result's record


@dataclass(frozen=True)
class Controls:
    confidence: float
    leniency: float
    structure: str
    heat_map: bool = True
    surfaces: bool = False
    frame: int = 1  # of a cine; or 1 or 2, of a pair
    normal: Normal | None = None
    same_site: bool = False

    @property
    def for_bounds(self) -> tuple[float, float, Normal | None, bool]:
        """Those that change the result. The others change only what is on view."""
        return self.confidence, self.leniency, self.normal, self.same_site

    def bounds(self, model: Model, prediction: Prediction | CinePrediction) -> Result:
        return model.bounds(prediction, self.confidence, self.leniency, self.normal, same_site=self.same_site)

    def to_json(self) -> str:
        return json.dumps(vars(self) | {"normal": normal_json(self.normal)})

    @classmethod
    def from_json(cls, text: str) -> "Controls":
        stored = json.loads(text)
        return cls(**stored | {"normal": normal_from_json(stored.get("normal"))})
