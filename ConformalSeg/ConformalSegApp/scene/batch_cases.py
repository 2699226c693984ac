"""Volume nodes as the cases of a batch."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from ConformalSegApp.scene import dicom_database, scans
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.errors import InputError
from ConformalSegLib.scan import Scan


def cases_of(nodes: Sequence[Any]) -> tuple[tuple[Case, ...], Callable[[Case], Scan]]:
    """With a reader of copies: the batch reads in a thread of its own, which must not touch the scene."""
    cases, copies = [], {}
    for node in nodes:
        copy = _scan_or_error(node)
        content = node.GetID() if copy.exception() else copy.result().sha256[:8]
        cases.append(Case(node.GetName(), Path(f"{node.GetName()} {content}"), named_by_path=True))
        copies[cases[-1].image] = copy
    return tuple(cases), lambda case: copies[case.image].result()


def _scan_or_error(node: Any) -> Future[Scan]:
    outcome: Future[Scan] = Future()
    try:
        outcome.set_result(scans.scan_of(dicom_database.readable_volume(scans.shown_volume(node))))
    except InputError as error:
        outcome.set_exception(error)
    return outcome
