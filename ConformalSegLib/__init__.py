"""MRI segmentation with conformal volume intervals and masks. Research software, not a medical device."""

from ConformalSegLib.cohort import batch
from ConformalSegLib.cohort.worklist import Worklist
from ConformalSegLib.drafting.clicks import Clicks
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_lists import read_cases
from ConformalSegLib.io.centile_table import read_centiles
from ConformalSegLib.io.normal_table import read_normal_ranges
from ConformalSegLib.io.reopening import reopen
from ConformalSegLib.io.results import write_result
from ConformalSegLib.io.scans import read_scan
from ConformalSegLib.model import Model
from ConformalSegLib.prediction import CinePrediction, Prediction
from ConformalSegLib.result import Measurement, Result
from ConformalSegLib.reviewing.comparison import compare
from ConformalSegLib.reviewing.corrections import reviewed
from ConformalSegLib.reviewing.questions import answer
from ConformalSegLib.reviewing.review import Question, Review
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
    "Question",
    "Result",
    "Review",
    "Scan",
    "Worklist",
    "answer",
    "batch",
    "compare",
    "read_cases",
    "read_centiles",
    "read_normal_ranges",
    "read_scan",
    "reopen",
    "reviewed",
    "write_result",
]
