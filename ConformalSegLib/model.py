"""A model: a folder with a description, weights and a calibration."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ConformalSegLib.anatomy import phase_named
from ConformalSegLib.basics.files import parsing, read_json
from ConformalSegLib.basics.progress import Progress, unwatched
from ConformalSegLib.basics.starting import loading_torch
from ConformalSegLib.bounds import bounds, require_support
from ConformalSegLib.conformal.admission import Admission
from ConformalSegLib.conformal.calibration import Calibration
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.conformal.score_table import ScoreTable
from ConformalSegLib.description import CALIBRATION, DESCRIPTION, WEIGHTS, Description
from ConformalSegLib.drafting.predictor import DraftPredictor
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference import cine
from ConformalSegLib.inference.external import ExternalPredictor
from ConformalSegLib.io.external_files import ExternalSource
from ConformalSegLib.io.model_files import model_from_json
from ConformalSegLib.prediction import CinePrediction, Prediction, Predictor
from ConformalSegLib.result import Normal, Result
from ConformalSegLib.scan import Scan

BUNDLED = Path(__file__).parent / "bundled"
DEFAULT_MODEL, DRAFT_MODEL = "cardiac-cine", "fluid-draft"
DEFAULT_CONFIDENCE, DEFAULT_LENIENCY = 0.9, 0.05
MAX_WEIGHTS_BYTES = 1_000_000_000


def bundled_models() -> list[str]:
    return sorted(path.parent.name for path in BUNDLED.glob(f"*/{DESCRIPTION}"))


def network_predictor(model: "Model") -> Predictor:
    """The network in this process. Only this needs torch."""
    with loading_torch():
        from ConformalSegLib.inference.devices import choose_device
        from ConformalSegLib.inference.predictor import NetworkPredictor

    about = model.description
    return NetworkPredictor(
        model.weights(), about.network, len(about.structures), about.sha256, choose_device(model.device)
    )


@dataclass(frozen=True, eq=False)
class Model:
    """A predictor with its calibration. Get one with `Model.load`.

    Example:
        model = Model.load("phantom")
        print(model.bounds(model.predict(read_scan("scan.nii.gz")), confidence=0.9))
    """

    folder: Path
    description: Description
    calibration: Calibration | None
    device: str = "auto"
    make_predictor: Callable[["Model"], Predictor] = network_predictor

    def __post_init__(self) -> None:
        if self.calibration and self.calibration.model_sha256 != self.description.sha256:
            raise ValueError("the calibration is another predictor's")

    @classmethod
    def load(
        cls, model: str | os.PathLike[str] = DEFAULT_MODEL, device: str = "auto", calibrated: bool = True
    ) -> "Model":
        """Read a model and check its checksums. This needs no torch.

        Args:
            model: A bundled model's name, or a model's folder.
            device: "cpu", "cuda" or "mps". "auto" is CUDA where there is one, and else the CPU.
            calibrated: If false, the calibration is not read.

        Raises:
            InputError: If a file is missing, changed, or of a newer format.
        """
        folder = BUNDLED / model if isinstance(model, str) and model in bundled_models() else Path(model).resolve()
        if Path(model, DESCRIPTION).is_file() and Path(model).resolve() != folder.resolve():
            raise InputError(f"{model} names both a bundled model and a folder here. Give ./{model} or {folder}.")
        if not (folder / DESCRIPTION).is_file():
            raise InputError(
                f"{model} is neither a folder with a {DESCRIPTION} nor a bundled model ({', '.join(bundled_models())})."
            )
        paths = folder / DESCRIPTION, folder / CALIBRATION
        scores = read_json(paths[1]) if calibrated and paths[1].exists() else None
        loaded = cls(folder, *model_from_json(read_json(paths[0]), scores, paths), device)
        if loaded.description.weights_sha256:
            loaded.weights()
        return loaded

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
        return DraftPredictor(self.description.sha256) if self.description.takes_clicks else self.make_predictor(self)

    def predict(
        self,
        scan: Scan,
        phase: str | None = None,
        *,
        outside: ExternalSource | None = None,
        progress: Progress = unwatched,
        **frames: int | None,
    ) -> Prediction | CinePrediction:
        """Segment a volume or a cine. This is the costly step.

        Args:
            scan: As `read_scan` gives it. For a draft, add the clicks with `Scan.with_clicks`.
            phase: Which of the anatomy's phases a single volume shows. Stating it narrows the bounds.
            outside: Another tool's prediction for the scan, which a model without a network needs.
            progress: Is told the share of the work that is done.
            frames: For a cine, `<phase>_frame=N` in lower case overrides the model's choice. Frames count from 1.

        Returns:
            What `bounds` kind, for any confidence.
        """
        phase, predictor = phase_named(phase, self.description.anatomy), self._predictor_for({scan: outside})
        given = {option: frame for option, frame in frames.items() if frame is not None}
        if scan.is_cine:
            if phase:
                raise InputError(f"{scan.source} is a whole cine, which has no one phase. Leave the phase out.")
            return cine.predict_cine(predictor, self.description, scan, given, progress)
        if given:
            raise InputError(f"{scan.source} is a single volume, to which {' and '.join(given)} cannot apply.")
        about = self.description
        return predictor.predict(scan, progress).of_scan(scan, phase, about.anatomy.checks, about.structure_names)

    def predict_pair(
        self,
        ed: Scan,
        es: Scan,
        progress: Progress = unwatched,
        outside: Sequence[ExternalSource | None] = (None, None),
    ) -> CinePrediction:
        """Segment two frames of one cine, for the measurements that a whole cine gives.

        Args:
            ed, es: The anatomy's first and second phase.
            progress: Is told the share of the work that is done.
            outside: Another tool's prediction for each, which a model without a network needs.
        """
        predictor = self._predictor_for(dict(zip((ed, es), outside, strict=True)))
        return cine.predict_pair(predictor, self.description, (ed, es), progress)

    def _predictor_for(self, external: Mapping[Scan, ExternalSource | None]) -> Predictor:
        for source in external.values():
            self.check_external(source is not None)
        sources = {scan: source for scan, source in external.items() if source is not None}
        return ExternalPredictor(self.description, sources) if sources else self.predictor

    def check_external(self, given: bool) -> None:
        """A calibration holds only for the predictor that it was made with."""
        name, kind = self.description.name, self.description.external_kind
        if kind and not given:
            raise InputError(f"{name} puts bounds on another tool's {kind}. Give its prediction for each scan.")
        if given and not kind:
            raise InputError(
                f"{name} makes its own estimates, so its bounds do not hold for another tool's prediction. "
                "Calibrate on a case list with a prediction column, and use that model."
            )

    def bounds(
        self,
        prediction: Prediction | CinePrediction,
        confidence: float = DEFAULT_CONFIDENCE,
        leniency: float = DEFAULT_LENIENCY,
        normal: Normal | None = None,
        *,
        same_site: bool = False,
    ) -> Result:
        """Put intervals and masks around a prediction. This is quick, and needs no torch.

        Args:
            prediction: This model's own.
            confidence: The share of patients for whom each bound holds.
            leniency: The share of a structure's volume by which each mask may miss.
            normal: With it, the result says whether a measurement is low, normal, high or indeterminate.
            same_site: Leave out the allowance for other hospitals. The scan must be from the calibration's own.

        Raises:
            InputError: If the calibration has too few patients for the confidence.
        """
        return bounds(self.description, self.require_calibration(), prediction, confidence, leniency, normal, same_site)

    def check(self, confidence: float, leniency: float, phase: str | None = None, cine: bool = False) -> None:
        """Refuse now what `bounds` would refuse after the wait."""
        scores, anatomy = self.require_calibration().scores, self.description.anatomy
        scores.leniency_index(leniency)
        if cine:
            anatomy.require_pairs(self.description.structure_names, "A cine or a pair was given")
        require_support(scores, anatomy.phases if cine else [phase_named(phase, anatomy)], confidence)

    def require_calibration(self) -> Calibration:
        """A draft is of use without bounds, so until it is calibrated it has a calibration without patients."""
        about = self.description
        if self.calibration is None and about.takes_clicks:
            no_scores = ScoreTable((), about.anatomy, about.structure_names, about.domain.typical_ml, Methods())
            return Calibration(about.sha256, no_scores, Admission(geometry={}))
        if self.calibration is None:
            raise InputError(
                f"The model {self.description.name} is not calibrated, so it has no bounds to give. "
                f'Run: conformalseg calibrate CASES --out "{self.folder}"'
            )
        return self.calibration
