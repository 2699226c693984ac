"""MRI segmentation with conformal volume intervals and masks. Research software, not a medical device."""

from ConformalSegLib.cohort import batch
from ConformalSegLib.drafting.clicks import Clicks
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_lists import read_cases
from ConformalSegLib.io.centile_table import read_centiles
from ConformalSegLib.io.results import write_result
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.result import Measurement, Result
from ConformalSegLib.scan import Grid, Scan

__version__ = "0.3.0"

__all__ = [
    "CinePrediction",
    "Clicks",
    "Grid",
    "InputError",
    "Measurement",
    "Model",
    "Prediction",
    "Result",
    "Scan",
    "batch",
    "read_cases",
    "read_centiles",
    "read_scan",
    "write_result",
]
