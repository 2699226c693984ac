"""A batch's folder as a list for a reader to work through."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ConformalSegLib.cohort.opening import open_study, pair_heading, paired
from ConformalSegLib.cohort.rows import FAILED, RESULTS
from ConformalSegLib.cohort.studies import PAIRS, PENDING, RECORD, Study, read_studies
from ConformalSegLib.cohort.study_tables import write_tables
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_files import read_case
from ConformalSegLib.io.reopening import Opened, reopen
from ConformalSegLib.io.results import RESULT, UNFINISHED, fingerprints_of, store_result
from ConformalSegLib.io.study_file import STUDY, Heading, read_heading
from ConformalSegLib.result import Result
from ConformalSegLib.reviewing.corrections import reviewed
from ConformalSegLib.reviewing.review import MAX_READER_CHARACTERS, Review
from ConformalSegLib.scan import Scan


@dataclass(frozen=True, eq=False)
class Worklist:
    """Each decision is stored in its study's own result, so there is no other state to lose.

    Attributes:
        listed: All studies, in the order of studies.csv.

    Example:
        worklist = Worklist.open("results")
        while study := worklist.next():
            opened = worklist.load(study)
            worklist.decide(study, reviewed(opened.result, opened.review.signed("A. Reader")), opened.scans)
    """

    folder: Path
    listed: Sequence[Study]

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Worklist":
        """Open a folder that `batch` wrote, and finish whatever a killed process left half written.

        Raises:
            InputError: If it is no such folder, or one of an earlier release.
        """
        folder = Path(folder).absolute()
        if not (folder / RECORD).is_file():
            if (folder / RESULTS).is_file():
                raise InputError(f"An earlier release made {folder}. Run the batch again to read it as a worklist.")
            raise InputError(f"{folder} is not the folder of a batch. Choose the one that holds {RESULTS}.")
        worklist = cls(folder, read_studies(folder))
        with contextlib.suppress(InputError, OSError):  # it may be read-only, or a spreadsheet may hold the table
            for study in worklist.listed:
                _finish_writing(study.folder)
            write_tables(folder, worklist.listed)
        return worklist

    @property
    def studies(self) -> list[Study]:
        """Those that have a result, doubtful ones first."""
        return sorted((study for study in self.listed if study.status != FAILED), key=lambda study: study.trust)

    def next(self, after: Study | None = None) -> Study | None:
        """The first pending study, or the first that follows `after`, going round. None if no other is pending."""
        studies = self.studies
        if after in studies:
            place = studies.index(after)
            studies = studies[place + 1 :] + studies[:place]
        return next((study for study in studies if study.status == PENDING), None)

    def load(self, study: Study) -> Opened:
        """Its result, its review so far and its scans. No network runs.

        Raises:
            InputError: If a scan is gone, or is no longer the one that was predicted.
        """
        opened = open_study(study)
        scans = [replace(read_case(source.case(self.folder)), **source.patient) for source in study.sources]
        grids = zip(scans, opened.result.summaries, strict=False)  # a cine's two volumes share its grid
        moved = any(not scan.grid.matches(summary.grid) for scan, summary in grids)
        if moved or fingerprints_of(scans) != list(opened.heading.fingerprints):
            raise InputError(f"The scan of {study.title} has changed since the batch. Run the batch again.")
        return replace(opened, scans=scans)

    def decide(self, study: Study, result: Result, scans: Sequence[Scan]) -> None:
        """Store a signed review, and then bring studies.csv up to date.

        Raises:
            InputError: If the result is not signed, or not of this study. Also if the table cannot be replaced,
                in which case the decision is stored all the same.
        """
        if not (result.review and result.review.actions.is_signed):
            raise InputError("A decision needs the reader's name. Sign the review first.")
        heading = _heading_of(study)
        if fingerprints_of(scans) != list(heading.fingerprints):
            raise InputError(f"This result is not of {study.title}, so it cannot be that study's decision.")
        store_result(result, study.folder, scans, heading)
        self.refresh_tables()

    def refresh_tables(self) -> None:
        try:
            write_tables(self.folder, read_studies(self.folder))  # a batch may have added studies meanwhile
        except (InputError, OSError) as error:
            raise InputError(f"The decision is stored, but the table is not up to date: {error}") from error


def require_fit_with_pair(folder: Path, result: Result) -> None:
    """Before a review of one phase of a batch's pair is stored: refuse it if it would spoil the pair's numbers."""
    from ConformalSegLib.io.corrections import require_possible_pair

    folder = folder.resolve()
    if (study := _pair_with(folder)) is None:
        return
    halves = _halves_of(study)
    if study.stored and not _was_decided_by(halves, study):
        raise InputError(f"The two phases of {study.title} were reviewed together. Go on from that: {study.folder}")
    results = [result if name == folder.name else half.result for name, half in zip(study.folders, halves, strict=True)]
    reviews = [each.review.actions if each.review else Review() for each in results]
    if all(review.is_signed and not review.rejected for review in reviews) and any(each.corrected for each in reviews):
        classes, grids = [each.final_classes[0] for each in results], [each.summaries[0].grid for each in results]
        require_possible_pair(result.model, classes, grids)


def update_batch_around(folder: Path) -> None:
    """After a review of one result that belongs to a batch. A pair is decided once both of its phases are."""
    folder = folder.resolve()
    if study := _pair_with(folder):
        _decide_by_halves(study)
    out = folder.parent.parent if folder.parent.name == PAIRS else folder.parent
    if studies := read_studies(out):
        Worklist(out, studies).refresh_tables()


def _pair_with(folder: Path) -> Study | None:
    """The batch's pair that this result is one phase of."""
    pairs = (study for study in read_studies(folder.parent) if len(study.folders) > 1 and study.status != FAILED)
    return next((study for study in pairs if folder.name in study.folders), None)


def _halves_of(study: Study) -> list[Opened]:
    return [reopen(study.out / name) for name in study.folders]


def _was_decided_by(halves: Sequence[Opened], study: Study) -> bool:
    """Whether the pair's review holds no work that its phases' own lack."""
    together = zip(halves, reopen(study.folder).result.final_classes, strict=True)
    return all(half.review.is_signed and np.array_equal(half.result.final_classes[0], own) for half, own in together)


def _decide_by_halves(study: Study) -> None:
    halves = _halves_of(study)
    reviews = [half.review for half in halves]
    if all(review.is_signed for review in reviews):
        opened = paired(study, halves)
        readers = " and ".join(dict.fromkeys(str(review.reader) for review in reviews))[:MAX_READER_CHARACTERS]
        both = opened.review.confirming(all(review.extent_confirmed for review in reviews))
        both = both.signed(readers, rejected=any(review.rejected for review in reviews))
        comment = "\n".join(dict.fromkeys(review.comment for review in reviews if review.comment))
        opened.save(reviewed(opened.result, replace(both, comment=comment)), study.folder)


def _heading_of(study: Study) -> Heading:
    if study.stored:
        return read_heading(study.folder / STUDY)
    return pair_heading(study, [read_heading(study.out / name / STUDY) for name in study.folders])


def _finish_writing(folder: Path) -> None:
    """After a kill some files may be new and some old. study.npz is one or the other, and all follow from it."""
    if (folder / UNFINISHED).exists() and (folder / RESULT).exists():
        opened = reopen(folder)
        opened.save(opened.result, folder)
