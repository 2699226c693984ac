"""Labelled cases, read one at a time for training or calibration."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ConformalSegLib.anatomy import anatomy_for
from ConformalSegLib.anatomy.structures import Structure, plain_name
from ConformalSegLib.basics.overlap import dice
from ConformalSegLib.calibrating.cases import VISIT, Case, naming
from ConformalSegLib.calibrating.label_checks import require_distinct_phases, require_sound_label
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_files import read_case
from ConformalSegLib.io.labels import read_label
from ConformalSegLib.prediction import volumes_ml
from ConformalSegLib.scan import Scan

log = logging.getLogger(__name__)

SECOND_READING_DICE = 0.9


def read_labelled(
    cases: Sequence[Case], structures: Sequence[Structure], labels: Mapping[str, int]
) -> Iterator[tuple[Case, Scan, np.ndarray]]:
    """Each case with its scan and class numbers. `labels` maps names to the files' values, if they differ.

    One scan under two names is refused, unless it was contoured twice, as ACDC's patient074 and
    patient076 were. Those come back under the first name, so that they count as one patient.
    """
    values = values_by_name(structures, labels) if labels else None
    seen: dict[str, Case] = {}
    aliases: dict[str, str] = {}
    names = [structure.name for structure in structures]
    anatomy = anatomy_for(names)
    true_ml: dict[tuple[str, str | None], dict[str | None, np.ndarray]] = defaultdict(dict)
    for case in cases:
        scan, classes = _read(case, structures, values)
        with naming(case):
            require_sound_label(classes, scan.grid, anatomy, names)
        first = seen.setdefault(scan.fingerprint, case)
        if first is not case:
            first_scan, first_classes = _read(first, structures, values)
            overlap = np.mean(dice(first_scan.layout.apply(first_classes), scan.layout.apply(classes), len(structures)))
            if first.patient == case.patient or first.phase != case.phase or not SECOND_READING_DICE < overlap < 1:
                raise InputError(f"Cases {first} and {case} are the same scan. List each scan once.")
            log.warning("%s is a second reading of %s: they count as one patient.", case, first)
            aliases[case.patient] = aliases.get(first.patient, first.patient)
        if case.phase:
            study = true_ml[case.patient, case.columns.get(VISIT)]
            study[case.phase] = volumes_ml(classes, len(structures), scan.grid)
            with naming(case):
                require_distinct_phases(anatomy, names, study)
        yield replace(case, patient=aliases.get(case.patient, case.patient)), scan, classes


def _read(case: Case, structures: Sequence[Structure], values: Mapping[str, int] | None) -> tuple[Scan, np.ndarray]:
    assert case.label is not None
    with naming(case):
        scan = read_case(case)
        if scan.is_cine:
            raise InputError(f"{case.image} holds {len(scan.voxels)} frames. Give the one frame that was labelled.")
        return scan, read_label(case.label, scan.grid, structures, values, frame=case.frame)


def values_by_name(structures: Sequence[Structure], labels: Mapping[str, int]) -> dict[str, int]:
    given = {plain_name(name).casefold(): value for name, value in labels.items()}
    if set(given) != {structure.name.casefold() for structure in structures} or len(set(given.values())) < len(given):
        names = ",".join(f"{structure.name}=VALUE" for structure in structures)
        raise InputError(f"The labels {dict(labels)} do not match the structures one to one. Give {names}.")
    return {structure.name: given[structure.name.casefold()] for structure in structures}
