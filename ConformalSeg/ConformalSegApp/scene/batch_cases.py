"""Volume nodes as the cases of a batch."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from ConformalSegApp.scene import clicks, dicom_database, scans
from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.calibrating.cases import Case
from ConformalSegLib.errors import InputError
from ConformalSegLib.scan import Scan


def cases_of(nodes: Sequence[Any], with_clicks: bool) -> tuple[tuple[Case, ...], Callable[[Case], Scan]]:
    """With a reader of copies: the batch reads in a thread of its own, which must not touch the scene.

    Nodes of one scan are one case, such as those that the DICOM module makes of each slice of a cine.
    """
    cases: dict[str, Case] = {}
    copies = {}
    for node in nodes:
        copy = _scan_or_error(node, with_clicks)
        content = node.GetID() if copy.exception() else _content(copy.result())
        if content not in cases:
            cases[content] = Case(node.GetName(), Path(f"{node.GetName()} {content}"), named_by_path=True)
            copies[cases[content].image] = copy
    return tuple(cases.values()), lambda case: copies[case.image].result()


def _content(scan: Scan) -> str:
    """A batch that is run again keeps a case's result for as long as this stays the same."""
    return sha256_of([scan.sha256, scans.facts_json(scan), repr(scan.clicks)])[:8]


def _scan_or_error(node: Any, with_clicks: bool) -> Future[Scan]:
    outcome: Future[Scan] = Future()
    try:
        volume = dicom_database.readable_volume(scans.shown_volume(node))
        scan = scans.scan_of(volume)
        outcome.set_result(scan.with_clicks(clicks.clicks_on(volume)) if with_clicks else scan)
    except InputError as error:
        outcome.set_exception(error)
    return outcome
