"""Coverage within groups of patients."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ConformalSegLib.anatomy.centiles import weeks_of
from ConformalSegLib.calibrating.cases import GESTATIONAL_AGE
from ConformalSegLib.conformal.methods import Methods
from ConformalSegLib.evaluation.accuracy import Row
from ConformalSegLib.evaluation.splits import Cohort
from ConformalSegLib.io.tables import NOT_GIVEN

MOST_GROUPS = 12


def by_group(cohort: Cohort, methods: Methods, confidence: float) -> Iterator[Row]:
    """The volume intervals' coverage over the splits, by true size and by each column of the case list."""
    covered: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    columns = dict(_groups(cohort))
    for statement in cohort.volumes(replace(methods, joint=False)):
        if statement.structure is not None and (outcome := statement.study(confidence)):
            sizes = [patient[0].true_ml[statement.structure] for patient in statement.patients]
            people = [cohort.measured[patient[0]].case.patient for patient in statement.patients]
            for person, third, share in zip(people, _thirds(sizes), outcome.by_patient, strict=True):
                size = ("1: smallest third", "2: middle third", "3: largest third")[third]
                for column, group in [("true volume", size), *((name, of[person]) for name, of in columns.items())]:
                    covered[column, group][person].append(share)
    for (column, group), people_of in sorted(covered.items(), key=lambda item: (item[0][0] != "true volume", item[0])):
        shares = [share for each in people_of.values() for share in each]
        yield {"column": column, "group": group, "patients": len(people_of), "coverage": np.mean(shares)}


def _groups(cohort: Cohort) -> Iterator[tuple[str, dict[str, str]]]:
    """Each patient's group in each column. Many numbers fall into thirds; a column of many texts is left out."""
    cells = {each.case.patient: each.case.columns for each in cohort.measured.values()}
    for column in dict.fromkeys(name for row in cells.values() for name in row):
        groups = {
            patient: text for patient, row in cells.items() if (text := row.get(column, "")).upper() not in NOT_GIVEN
        }
        if len(set(groups.values())) > min(MOST_GROUPS, len(groups) // 2):
            try:
                numbers = {patient: _number(column, text) for patient, text in groups.items()}
            except ValueError:
                continue
            thirds = dict(zip(numbers, _thirds(list(numbers.values())), strict=True))
            for third in set(thirds.values()):
                members = {patient: number for patient, number in numbers.items() if thirds[patient] == third}
                groups |= dict.fromkeys(members, f"{third + 1}: {min(members.values()):g} to {max(members.values()):g}")
        if groups:
            yield column, dict.fromkeys(cells, "not given") | groups


def _number(column: str, text: str) -> float:
    return round(weeks_of(text), 1) if column == GESTATIONAL_AGE else float(text.replace(",", "."))


def _thirds(values: Sequence[float]) -> list[int]:
    return np.searchsorted(np.percentile(values, (100 / 3, 200 / 3)), values).tolist()
