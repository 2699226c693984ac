"""What the panel does, for the Python console too."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import slicer
from slicer.i18n import tr as _

from ConformalSegApp.runtime import models, normal_ranges, requirements, training
from ConformalSegApp.runtime.worker import worker
from ConformalSegApp.scene import clicks as click_nodes
from ConformalSegApp.scene import dicom_database, export, external, scans, sites, tables
from ConformalSegApp.scene.arrays import grid_of
from ConformalSegApp.scene.batch_cases import cases_of
from ConformalSegApp.scene.reading import Reading
from ConformalSegApp.scene.readings import readings
from ConformalSegApp.scene.storage import Stored
from ConformalSegApp.scene.worklist import SceneWorklist
from ConformalSegLib import Clicks, Model, Scan, batch, read_cases
from ConformalSegLib.anatomy.centiles import Centiles, NormalRange
from ConformalSegLib.basics.progress import Progress, unwatched
from ConformalSegLib.calibrating.site_set import SiteSet
from ConformalSegLib.cohort.studies import Study
from ConformalSegLib.conformal.records import INDEPENDENT
from ConformalSegLib.errors import Cancelled, InputError
from ConformalSegLib.io.alignment import placed
from ConformalSegLib.io.installing import install_model
from ConformalSegLib.io.results import shown_volumes
from ConformalSegLib.model import DEFAULT_CONFIDENCE, DEFAULT_LENIENCY, DEFAULT_MODEL
from ConformalSegLib.training.job import Job

PathLike = str | os.PathLike[str]


class Logic:
    """Calls return when their work is done; the window stays alive meanwhile."""

    busy: ClassVar[bool] = False

    def load(self, path: PathLike, series: int | None = None) -> Any:
        """A volume node from a file or a DICOM folder. For a cine it is the proxy of a new sequence."""
        return scans.load(path, series)

    def readable(self, volume: Any, series: int | None = None) -> Any:
        """The node that `run` measures. A cine from the DICOM module is read again from its files, into a new node."""
        return dicom_database.readable_volume(scans.shown_volume(volume), series)

    def describe(self, volume: Any, **facts: Any) -> None:
        """Set a scan's `height_cm`, `weight_kg`, `sex` or `age_years`, or clear it with None. Its result follows."""
        scans.set_facts(scans.shown_volume(volume), **facts)
        if reading := self.reading(volume):
            reading.describe(**facts)
            _compare_with_normal_ranges(reading)

    def use_normal_ranges(self, path: PathLike | None, reading: Reading | None = None) -> None:
        """Compare this reading, and every later one, with a table of normal ranges. None forgets the table."""
        normal_ranges.remember(Path(path) if path else None)
        if reading:
            _compare_with_normal_ranges(reading, replacing=True)

    def run(
        self,
        volume: Any,
        model: PathLike = DEFAULT_MODEL,
        confidence: float = DEFAULT_CONFIDENCE,
        leniency: float = DEFAULT_LENIENCY,
        phase: str | None = None,
        *,
        es_volume: Any = None,
        segmentation: Any = None,
        es_segmentation: Any = None,
        clicks: Clicks | None = None,
        height_cm: float | None = None,
        weight_kg: float | None = None,
        same_site: bool = False,
        device: str = "auto",
        progress: Progress = unwatched,
        **frames: int | None,
    ) -> Reading:
        """Segment a volume or a sequence and draw the result, in place of this volume's earlier one.

        With `es_volume`, the two are the anatomy's first and second phase. `frames` are as for `Model.predict`.
        `segmentation` is another tool's, for a model without a network, and `es_segmentation` its second phase.
        A draft takes `clicks`, or else the points that were placed on the volume in the panel.
        A failure removes the earlier result too, unless a reader has worked on it; `Cancelled` leaves it.
        """
        sources = [self.readable(node) for node in ([volume] if es_volume is None else [volume, es_volume])]
        theirs = [node for node in (segmentation, es_segmentation) if node is not None]
        measured: AbstractContextManager[list[Any]] = nullcontext(sources)
        if theirs and scans.browser_of(sources[0]):
            models.load(model).check_external(True)
            measured = external.segmented_frames(models.load(model).description, sources[0], frames)
        with self._working(sources), measured as sources:
            try:
                inputs = [scans.scan_of(source).with_body(height_cm, weight_kg) for source in sources]
                frame_sums = scans.frame_sums(sources[0]) if inputs[0].is_cine else None
                grid, loaded = grid_of(sources[0]), models.load(model, device)
                loaded.check(confidence, leniency, phase, cine=len(inputs) > 1 or inputs[0].is_cine)
                loaded.check_external(bool(theirs))
                _ready(loaded)
                given: Any = external.classes_of(loaded.description, sources, theirs) if theirs else [None, None]
                if loaded.description.takes_clicks:
                    inputs[0] = inputs[0].with_clicks(clicks or click_nodes.clicks_on(sources[0]))
                if len(inputs) > 1:
                    inputs[1] = _in_order_of(inputs[0], inputs[1])
                    prediction: Any = loaded.predict_pair(inputs[0], inputs[1], progress, given)
                else:
                    prediction = loaded.predict(inputs[0], phase, outside=given[0], progress=progress, **frames)
                shown = shown_volumes(loaded.bounds(prediction, confidence, leniency), inputs)
            except Cancelled:
                raise
            except Exception:
                readings().remove_unreviewed(sources[0])
                raise
        if any(source.GetScene() is None for source in sources):
            raise Cancelled
        scans.keep_facts(sources[0], inputs[0])
        stored = Stored(loaded, prediction, shown, grid, frame_sums)
        levels = {"confidence": confidence, "leniency": leniency, "same_site": same_site}
        reading = readings().replace(sources, stored, theirs, **levels)
        _compare_with_normal_ranges(reading)
        return reading

    def reading(self, volume: Any) -> Reading | None:
        """This volume's result, from a run or from an opened scene."""
        shown = scans.shown_volume(volume)
        return readings().of(dicom_database.stack_of(shown) or shown)

    def batch(
        self,
        cases: PathLike | Sequence[Any],
        out: PathLike | None = None,
        model: PathLike = DEFAULT_MODEL,
        confidence: float = DEFAULT_CONFIDENCE,
        leniency: float = DEFAULT_LENIENCY,
        phase: str | None = None,
        *,
        centiles: Centiles | None = None,
        same_site: bool = False,
        device: str = "auto",
        progress: Progress | None = None,
    ) -> Any:
        """A table node with a row for each case of a folder, a case list or a list of nodes.

        With `out`, the files of `conformalseg batch` are written there. Without `progress`, it prints its own.
        """
        options: dict[str, Any] = {"centiles": centiles, "same_site": same_site}
        if isinstance(cases, str | os.PathLike):
            listed = read_cases(cases).cases
        else:
            listed, options["read"] = cases_of(cases, models.load(model).description.takes_clicks)
        with self._working([]):
            loaded = _ready(models.load(model, device))
            rows = batch(
                loaded, listed, out, confidence, leniency, phase, progress or _printing(len(listed)), **options
            )
        name = slicer.mrmlScene.GenerateUniqueName("ConformalSeg batch")
        return tables.fill_table(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", name), rows)

    def worklist(self, folder: PathLike) -> SceneWorklist:
        """A batch's folder. Its `worklist` is the library's; `decide(study, reading)` stores a signed reading."""
        return SceneWorklist(folder)

    def open_study(self, worklist: SceneWorklist, study: Study) -> Reading:
        """Put a study of a worklist on view, without inference."""
        reading = worklist.open(study)
        if not reading.review.is_signed:
            _compare_with_normal_ranges(reading)
        return reading

    def cancel(self) -> None:
        """Make the running call raise `Cancelled`."""
        worker().cancel()

    def warm(self, model: PathLike = DEFAULT_MODEL, device: str = "auto") -> None:
        """Get the worker ready in the background. It installs nothing."""
        loaded = models.load(model, device)
        if loaded.description.has_network and not (Logic.busy or requirements.missing()):
            worker().warm(loaded)

    def models(self) -> list[str]:
        return list(models.available())

    def add_model(self, source: PathLike) -> str:
        """Copy a model from a folder or a zip, verify it, and return the name that it is offered by."""
        return models.offered_as(install_model(Path(source), models.added_folder()))

    def export_dicom(self, reading: Reading, out: PathLike, source: PathLike | None = None) -> None:
        """Save the result with DICOM SEG and SR. `source` is the scan's DICOM folder, where that is not known."""
        export.export_dicom(reading, out, source)

    def site(self, model: PathLike = DEFAULT_MODEL) -> SiteSet:
        """The site's own cases for this model."""
        return sites.site_of(models.load(model))

    def add_to_site(self, reading: Reading, approved: Any, patient: str, origin: str) -> None:
        """Score the volume on view against its approved segmentation. `origin` is "independent" or "corrected"."""
        sites.add(reading, approved, patient, origin)

    def add_reviewed_to_site(self, reading: Reading, patient: str | None = None) -> str:
        """Add the final masks of each phase as corrected labels, and return the name that they go by."""
        return sites.add_reviewed(reading, patient)

    def score_earlier_cases(
        self, model: PathLike = DEFAULT_MODEL, *, device: str = "auto", progress: Progress = unwatched
    ) -> None:
        """Segment the site's cases that were added with another model. Each is kept as soon as it is done."""
        with self._working([]):
            loaded = _ready(models.load(model, device))
            sites.site_of(loaded).score_again(loaded, progress)

    def calibrate_site(self, model: PathLike = DEFAULT_MODEL, origin: str = INDEPENDENT) -> str:
        """Make a new copy of the model, calibrated on the site's cases, and return its name."""
        return models.offered_as(sites.calibrate(models.load(model), origin))

    def keep_cases_in(self, folder: PathLike, model: PathLike = DEFAULT_MODEL) -> None:
        """Keep the scans and labels of the site's cases for this model in a folder of the user's choice."""
        self.site(model).keep_cases_in(Path(folder))

    def train(
        self,
        model: PathLike = DEFAULT_MODEL,
        confidence: float = DEFAULT_CONFIDENCE,
        steps: int | None = None,
        *,
        device: str = "auto",
        progress: Progress = unwatched,
    ) -> str:
        """Train on the site's cases, calibrate on some that are held back, add the model, and return its name.

        It starts from the weights of `model`, if that has any. A training that was cancelled resumes as it began.
        """
        return training.run(self.training_job(model, confidence, steps), device, progress)

    def training_job(self, model: PathLike, confidence: float, steps: int | None) -> Job:
        """The unfinished training of the site's cases, or else a new one."""
        requirements.ensure(for_training=True)
        labelled = self.site(model).labelled
        return Job.unfinished(labelled) or Job.begin(labelled, models.load(model), confidence, steps)

    def cancel_training(self) -> None:
        """Make `train` raise `Cancelled`. The steps so far are kept."""
        training.trainer().cancel()

    @contextmanager
    def _working(self, sources: list[Any]) -> Iterator[None]:
        """One run at a time, which ends if its volume is deleted or the scene is closed."""
        if Logic.busy:
            raise InputError(_("ConformalSeg is still working. Wait for it, or cancel it."))

        def node_removed(*_arguments: Any) -> None:
            if any(source.GetScene() is None for source in sources):
                self.cancel()

        scene = slicer.mrmlScene
        observers = [
            scene.AddObserver(scene.NodeRemovedEvent, node_removed),
            scene.AddObserver(scene.StartCloseEvent, lambda *_arguments: self.cancel()),
        ]
        Logic.busy = True
        try:
            yield
        finally:
            Logic.busy = False
            for observer in observers:
                scene.RemoveObserver(observer)


def _ready(model: Model) -> Model:
    """Once its network can run."""
    if model.description.has_network:
        requirements.ensure()
    return model


def _compare_with_normal_ranges(reading: Reading, replacing: bool = False) -> None:
    """A comparison that the reading has stays, unless there is a table for it or that is `replacing` it."""
    normal = normal_ranges.for_patient(reading.result, reading.stored.scans[0])
    if normal or (replacing and not isinstance(reading.controls.normal, NormalRange)):
        reading.update(normal=normal)


def _in_order_of(first: Scan, second: Scan) -> Scan:
    """A pair's nodes share one grid. A second scan that lies elsewhere stays as it is, for the library to refuse."""
    voxels = None if second.is_cine else placed(second.voxels, second.grid, first.grid)
    return second if voxels is None else replace(second, voxels=voxels, grid=first.grid)


def _printing(cases: int) -> Progress:
    printed = 0

    def progress(done: float) -> None:
        nonlocal printed
        if (finished := int(done * cases + 1e-9)) > printed:
            printed = finished
            print(_("ConformalSeg: {finished} of {cases} cases").format(finished=finished, cases=cases))

    return progress
