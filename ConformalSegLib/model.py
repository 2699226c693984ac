"""A model: a folder with a description, weights and a calibration."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ConformalSegLib.anatomy.centiles import NormalRange
from ConformalSegLib.basics.files import parsing, read_json
from ConformalSegLib.basics.progress import Progress, unwatched
from ConformalSegLib.bounds import bounds, check_support
from ConformalSegLib.calibrating.cases import PHASES, phase_named
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.description import CALIBRATION, DESCRIPTION, WEIGHTS, Description
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference import cine
from ConformalSegLib.inference.external import ExternalPredictor
from ConformalSegLib.io.external_files import ExternalSource
from ConformalSegLib.prediction import CinePrediction, Prediction, Predictor
from ConformalSegLib.result import Result
from ConformalSegLib.scan import Scan

BUNDLED = Path(__file__).parent / "bundled"
DEFAULT_MODEL = "cardiac-cine"
DEFAULT_CONFIDENCE, DEFAULT_LENIENCY = 0.9, 0.05
MAX_WEIGHTS_BYTES = 1_000_000_000


def bundled_models() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{DESCRIPTION}"))


def network_predictor(model: "Model") -> Predictor:
    """The network in this process. Only this needs torch."""
    from ConformalSegLib.inference.devices import choose_device
    from ConformalSegLib.inference.predictor import NetworkPredictor

    about = model.description
    return NetworkPredictor(
        model.weights(), about.network, len(about.structures), about.sha256, choose_device(model.device)
    )


@dataclass(frozen=True, eq=False)
class Model:
    folder: Path
    description: Description
    calibration: Calibration | None
    device: str = "auto"
    make_predictor: Callable[["Model"], Predictor] = network_predictor

    def __post_init__(self) -> None:
        if self.calibration and self.calibration.model_sha256 != self.description.sha256:
            raise InputError(
                f"{self.folder / CALIBRATION} was made for other weights or settings than this model's, "
                "so its bounds would not hold. Calibrate the model again."
            )

    @classmethod
    def load(
        cls, model: str | os.PathLike[str] = DEFAULT_MODEL, device: str = "auto", calibrated: bool = True
    ) -> "Model":
        """A bundled model by its name, or any by its folder. Without `calibrated`, the calibration is not read."""
        folder = BUNDLED / model if isinstance(model, str) and model in bundled_models() else Path(model).resolve()
        if Path(model, DESCRIPTION).is_file() and Path(model).resolve() != folder.resolve():
            raise InputError(f"{model} names both a bundled model and a folder here. Give ./{model} or {folder}.")
        if not (folder / DESCRIPTION).is_file():
            raise InputError(
                f"{model} is neither a folder with a {DESCRIPTION} nor a bundled model ({', '.join(bundled_models())})."
            )
        description = Description.from_json(read_json(folder / DESCRIPTION), folder / DESCRIPTION)
        uncalibrated = cls(folder, description, None, device)
        if description.weights_sha256:
            uncalibrated.weights()
        if not calibrated or not (folder / CALIBRATION).exists():
            return uncalibrated
        with parsing(folder / CALIBRATION):
            calibration = Calibration.from_json(read_json(folder / CALIBRATION), folder / CALIBRATION)
        return replace(uncalibrated, calibration=calibration)

    def weights(self) -> bytes:
        path = self.folder / WEIGHTS
        with parsing(path):
            if path.stat().st_size > MAX_WEIGHTS_BYTES:
                raise InputError(f"{path} is larger than the limit of {MAX_WEIGHTS_BYTES // 10**6} MB.")
            content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.description.weights_sha256:
            raise InputError(
                f"{path} does not match the checksum in {DESCRIPTION}: it is incomplete or changed. Copy it again."
            )
        return content

    @cached_property
    def predictor(self) -> Predictor:
        return self.make_predictor(self)

    def predict(
        self,
        scan: Scan,
        phase: str | None = None,
        *,
        ed_frame: int | None = None,
        es_frame: int | None = None,
        outside: ExternalSource | None = None,
        progress: Progress = unwatched,
    ) -> Prediction | CinePrediction:
        """The costly step. For a cine, the frames (from 1) override the model's choice of ED and ES.

        `outside` is another tool's prediction for the scan, which a model without a network needs.
        """
        phase, predictor = phase_named(phase), self._predictor_for({scan: outside})
        if scan.is_cine:
            if phase:
                raise InputError(f"{scan.source} is a whole cine, which has no one phase. Leave the phase out.")
            given = {"ED": ed_frame, "ES": es_frame}
            return cine.predict_cine(predictor, self.description.structure_names, scan, given, progress)
        if ed_frame is not None or es_frame is not None:
            raise InputError(f"{scan.source} is a single volume, which has no frames to choose from.")
        return replace(predictor.predict(scan, progress), phase=phase)

    def predict_pair(
        self,
        ed: Scan,
        es: Scan,
        progress: Progress = unwatched,
        outside: Sequence[ExternalSource | None] = (None, None),
    ) -> CinePrediction:
        """ED and ES as two volumes, for the measurements of a cine."""
        predictor = self._predictor_for(dict(zip((ed, es), outside, strict=True)))
        return cine.predict_pair(predictor, self.description.structure_names, ed, es, progress=progress)

    def _predictor_for(self, outside: Mapping[Scan, ExternalSource | None]) -> Predictor:
        for source in outside.values():
            self.check_external(source is not None)
        sources = {scan: source for scan, source in outside.items() if source is not None}
        return ExternalPredictor(self.description, sources) if sources else self.predictor

    def check_external(self, given: bool) -> None:
        """A calibration holds only for the predictor that it was made with."""
        name, takes = self.description.name, self.description.external_kind
        if takes and not given:
            raise InputError(f"{name} puts bounds on another tool's {takes}. Give its prediction for each scan.")
        if given and not takes:
            raise InputError(
                f"{name} was calibrated for its own network, so its bounds do not hold for another tool's prediction. "
                "Calibrate on a case list with a prediction column, and use that model."
            )

    def bounds(
        self,
        prediction: Prediction | CinePrediction,
        confidence: float = DEFAULT_CONFIDENCE,
        leniency: float = DEFAULT_LENIENCY,
        normal: NormalRange | None = None,
    ) -> Result:
        """With a `normal` range, the result says whether the volume is low, normal, high or indeterminate."""
        return bounds(self.description, self.require_calibration(), prediction, confidence, leniency, normal)

    def check(self, confidence: float, leniency: float, phase: str | None = None, cine: bool = False) -> None:
        """Refuse now what `bounds` would refuse after the wait."""
        check_support(self.require_calibration(), PHASES if cine else [phase_named(phase)], confidence, leniency)

    def require_calibration(self) -> Calibration:
        if self.calibration is None:
            raise InputError(
                f"The model {self.description.name} is not calibrated, so it has no bounds to give. "
                f'Run: conformalseg calibrate CASES --out "{self.folder}"'
            )
        return self.calibration
