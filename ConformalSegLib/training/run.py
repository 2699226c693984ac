"""`train`: cross-validation and the final network, in a work folder that a killed run resumes from."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from tqdm import tqdm

from ConformalSegLib.anatomy import anatomy_for, anatomy_named
from ConformalSegLib.anatomy.plain import PLAIN, Anatomy
from ConformalSegLib.basics.files import new_folder, parsing, read_json, require_vacant, sha256_of, write_json
from ConformalSegLib.basics.outputs import not_ours
from ConformalSegLib.basics.progress import Progress, reporting, unwatched
from ConformalSegLib.calibrating.cases import shuffled
from ConformalSegLib.conformal.applicability import Domain
from ConformalSegLib.description import (
    DESCRIPTION,
    WEIGHTS,
    Description,
    OutOfFold,
    TrainingData,
    TrainingRun,
)
from ConformalSegLib.errors import InputError, choose
from ConformalSegLib.inference.devices import choose_device
from ConformalSegLib.inference.predictor import NetworkPredictor
from ConformalSegLib.io.model_files import description_json
from ConformalSegLib.model import Model
from ConformalSegLib.networks import NETWORKS, Network, load_network, weights_of
from ConformalSegLib.reports.card import write_card
from ConformalSegLib.training import out_of_fold, processes
from ConformalSegLib.training.cache import Cache, CachedCase
from ConformalSegLib.training.loop import fit
from ConformalSegLib.training.losses import LOSSES
from ConformalSegLib.training.optimiser import OPTIMISERS, SCHEDULES
from ConformalSegLib.training.patches import Patches
from ConformalSegLib.training.recipes import Preset, Recipe, work_folder

log = logging.getLogger(__name__)


def inherited_licence(licence: str, start: Model | None) -> str:
    """Weights that start from others' stay under their licence."""
    if start and (theirs := start.description.licence) not in (licence, "not stated"):
        return f"{licence}; it started from {start.description.name}, which is under {theirs}"
    return licence


def held_out(cases: Sequence[CachedCase], folds: int, fold: int) -> list[CachedCase]:
    patients = set(shuffled({case.patient for case in cases})[fold - 1 :: folds])
    return [case for case in cases if case.patient in patients]


@dataclass(frozen=True)
class Training:
    cache: Cache
    preset: Preset
    out: Path
    device: str = "auto"
    start: Model | None = None  # weights to begin with
    licence: str = "not stated"
    credit: str = "not stated"
    convention: str = ""
    anatomy: str | None = None  # by name, if it is not the one that the cases show
    step_progress: Progress = unwatched  # of a network's steps
    scan_progress: Progress = unwatched  # of the pass over the training scans that follows them

    def __post_init__(self) -> None:
        recipe = self.preset.recipe
        self._anatomy()
        choose(NETWORKS, recipe.network, "network")
        choose(LOSSES, recipe.loss, "loss")
        choose(OPTIMISERS, recipe.optimiser, "optimiser")
        choose(SCHEDULES, recipe.schedule, "schedule")
        if recipe.steps < 1 or recipe.batch < 2 or not recipe.learning_rate > 0:
            raise InputError("Training needs at least one step, two patches in a batch and a positive learning rate.")
        if not 0 <= recipe.seed < 2**63:
            raise InputError(f"The seed is {recipe.seed}; it must be from 0 to {2**63 - 1}.")
        if start := self.start and self.start.description:
            theirs = start.network.network, start.structure_names
            if theirs != (recipe.network, [structure.name for structure in self.cache.structures]):
                raise InputError(
                    f"{start.name} is a {theirs[0]} for {', '.join(theirs[1])}, so it cannot start this one."
                )

    def cross_validate(self, folds: int, only: int | None = None) -> None:
        """For each fold, train without its patients and store the predictions for them."""
        patients = len({case.patient for case in self.cache.cases})
        if not 2 <= folds <= patients or only not in (None, *range(1, folds + 1)):
            raise InputError(f"With {patients} training patients, use 2 to {patients} folds, and count them from 1.")
        if not (work_folder(self.out) / "final").exists():
            require_vacant(self.out)
        for fold in [only] if only else range(1, folds + 1):
            self._fold(folds, fold)

    def _fold(self, folds: int, fold: int) -> None:
        unseen = held_out(self.cache.cases, folds, fold)
        if self.start and any(case.fingerprint in self.start.description.data.scans for case in unseen):
            raise InputError(f"{self.start.description.name} was trained on fold {fold}, which is then not unseen.")
        work = work_folder(self.out) / f"fold-{fold}-of-{folds}"
        self._model([case for case in self.cache.cases if case not in unseen], work, work / "model", None)
        if processes.rank() == 0:
            out_of_fold.store(Model.load(work / "model", self.device), self.cache, unseen, work)
        processes.wait_for_all()

    def final(self) -> None:
        """Train on every case, and write the model."""
        work = work_folder(self.out)
        self._model(self.cache.cases, work / "final", self.out, out_of_fold.summary(work, self.cache.structures))

    def _anatomy(self) -> Anatomy:
        if self.anatomy:
            return anatomy_named(self.anatomy)
        if self.start and self.start.description.anatomy is not PLAIN:
            return self.start.description.anatomy
        names = [structure.name for structure in self.cache.structures]
        return anatomy_for(names, (case.phase for case in self.cache.cases))

    @property
    def _started_from(self) -> str | None:
        return self.start.description.weights_sha256 if self.start else None

    def _model(self, cases: Sequence[CachedCase], work: Path, out: Path, validation: OutOfFold | None) -> None:
        recipe, classes, device = self.preset.recipe, len(self.cache.structures) + 1, choose_device(self.device)
        run = {
            "recipe": asdict(recipe),
            "started_from": self._started_from,
            "cases": sha256_of([c.sha256 for c in cases]),
        }
        found = list(work.glob("[!.]*"))  # first, as another process of this run may begin at any moment
        if not (work / "run.json").exists():
            require_vacant(out)
            if found:
                raise not_ours(found[0], "training")
            write_json(work / "run.json", run)
        stored = read_json(work / "run.json")
        with parsing(work / "run.json"):
            stored["recipe"] = asdict(Recipe(**stored["recipe"]))
        if stored != run:
            raise InputError(f"{work} holds a run with other cases or settings. Choose another --out, or delete it.")
        if (out / DESCRIPTION).exists():
            log.info("%s is already trained.", out)
            return

        torch.manual_seed(recipe.seed)
        if self.start:
            network = load_network(recipe.network, classes, self.start.weights())
        else:
            network = NETWORKS[recipe.network](classes)
        patches = Patches(map(self.cache.read, cases), classes, recipe, device)
        fit(network.to(device), patches, recipe, work, self.step_progress)
        if processes.rank() == 0:
            self._write(network, cases, out, validation)
        processes.wait_for_all()

    def _write(self, network: Network, cases: Sequence[CachedCase], out: Path, validation: OutOfFold | None) -> None:
        recipe, structures = self.preset.recipe, self.cache.structures
        weights = weights_of(network)
        settings = self.preset.settings()
        predictor = NetworkPredictor(weights, settings, len(structures), "", choose_device(self.device))
        listed = reporting(tqdm(cases, "Learning what the scans look like"), len(cases), self.scan_progress)
        read = map(self.cache.read, listed)
        domain = Domain.fit((predictor.predict(scan, unwatched), truth) for scan, truth in read)
        inherited = self.start.description.data.scans if self.start else frozenset()
        data = TrainingData(
            credit=self.credit,
            convention=self.convention,
            synthetic=self.preset.synthetic,
            patients=len({case.patient for case in cases}),
            scans=inherited | {case.fingerprint for case in cases},
        )
        description = Description.new(
            self.out.resolve().name,
            self._anatomy(),
            structures,
            settings,
            domain,
            data=data,
            weights=weights,
            licence=self.licence,
            training=TrainingRun(asdict(recipe), self._started_from, validation),
        )
        with new_folder(out) as folder:
            (folder / WEIGHTS).write_bytes(weights)
            write_json(folder / DESCRIPTION, description_json(description), indent=None)
            write_card(folder, description)
