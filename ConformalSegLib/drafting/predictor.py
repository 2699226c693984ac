"""The draft as a predictor. It runs in the caller's own process."""

from dataclasses import dataclass

import numpy as np

from ConformalSegLib.basics.progress import Progress
from ConformalSegLib.errors import InputError
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import Scan


@dataclass(frozen=True)
class DraftPredictor:
    """Drafts from the clicks that come with a scan. It has no samples, so its doubt comes from each voxel's score."""

    model_sha256: str

    def predict(self, scan: Scan, progress: Progress) -> Prediction:
        from scipy.special import expit

        from ConformalSegLib.drafting.fluid import draft_fluid

        if scan.clicks is None:
            raise InputError(f"A draft needs at least one click in the fluid, and {scan.source} has none.")
        draft = draft_fluid(scan, scan.clicks)
        probability = expit(draft.log_odds)
        variance = probability * (1 - probability)
        marked, doubtful = probability.sum(dtype=float), variance.sum(dtype=float)
        progress(1.0)
        return Prediction(
            scan.grid,
            classes=(draft.log_odds > 0).view(np.uint8),
            log_odds=draft.log_odds[None],
            uncertainty=variance**2,  # of the probability, if the log-odds were off by about 1
            variance_ml=np.array([doubtful * scan.grid.voxel_ml]),
            agreement=float(1 - doubtful / marked),
            appearance=np.empty(0),
            model_sha256=self.model_sha256,
            notes=draft.notes,
            clicks=scan.clicks,
        )

    def track(self, scan: Scan, progress: Progress) -> np.ndarray:
        raise InputError(f"{scan.source} has several frames. A draft is made on a single volume.")
