"""A batch's tables on disk. They gather the rows of every run into the same folder."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from ConformalSegLib.basics.files import check_format, parsing, read_json
from ConformalSegLib.basics.outputs import Output
from ConformalSegLib.cohort.folders import Owner, case_sha256
from ConformalSegLib.cohort.rows import FAILED, PATIENTS, RESULTS, Row, folders_of
from ConformalSegLib.io.earlier_releases import unchanged_batch_tables
from ConformalSegLib.io.results import RESULT
from ConformalSegLib.io.tables import read_back, write_table

FORMAT = 1
RECORD, UNFINISHED = ".batch.json", ".batch-unfinished.json"


@dataclass
class StoredTables:
    """Open them with `read`, `put` the new rows, and `write`.

    Attributes:
        owners: By folder. The record holds them and the tables' checksums, and no patient's details.
        rows: Of results.csv, by folder.
        pairs: The rows of patients.csv, by each of their folders.
        own: The folders whose rows this run has put.
    """

    output: Output
    owners: dict[str, Owner] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)
    pairs: dict[str, Row] = field(default_factory=dict)
    own: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, out: Path, with_pairs: bool) -> "StoredTables":
        """Refuse if a table is the user's or was changed. Rows whose result has been deleted are dropped."""
        earlier_release = {} if (out / RECORD).exists() else unchanged_batch_tables(out)
        tables = cls(Output(out, "batch", RECORD, UNFINISHED, unrecorded=earlier_release))
        ours = tables.output.require_free([RESULTS, PATIENTS] if with_pairs else [RESULTS])
        if (out / RECORD).exists():
            with parsing(out / RECORD):
                record = read_json(out / RECORD)
                check_format(record, FORMAT, out / RECORD)
                tables.owners = {name: Owner(**owner) for name, owner in record["folders"].items()}
        for row in read_back(out / RESULTS) if RESULTS in ours else []:
            listed_phase = row["phase"] if f"_{row['phase']}" in row["folder"] else None  # else it came from --phase
            tables.owners.setdefault(row["folder"], Owner(case_sha256(row["patient"], listed_phase)))
            if row["status"] == FAILED or (out / row["folder"] / RESULT).exists():
                tables.rows[row["folder"]] = row
        for pair in read_back(out / PATIENTS) if PATIENTS in ours else []:
            if not folders_of(pair):  # earlier releases named none
                own = (row for row in tables.rows.values() if row["patient"] == pair["patient"] and row["phase"])
                pair |= {f"{row['phase']}_folder": row["folder"] for row in own}
            if all(folder in tables.rows or (out / folder / RESULT).exists() for folder in folders_of(pair)):
                tables.put_pair(pair)
        return tables

    def put(self, row: Row, owner: Owner, changed: bool) -> None:
        """If the case's result has `changed`, what was derived from the earlier one goes."""
        folder = row["folder"]
        earlier = self.owners.get(folder, owner)
        self.owners[folder] = replace(owner, scan=owner.scan or earlier.scan)
        self.rows[folder] = row
        self.own.add(folder)
        if changed:
            self._drop_pair_of(folder)

    def put_pair(self, pair: Row) -> None:
        for folder in folders_of(pair):
            self._drop_pair_of(folder)
        self.pairs |= dict.fromkeys(folders_of(pair), pair)

    def in_order(self, order: Sequence[str]) -> list[Row]:
        """Other lists' rows come first, and then those of the folders in `order`."""
        place: Mapping[str, int] = {folder: number for number, folder in enumerate(order)}
        return sorted(self.rows.values(), key=lambda row: place.get(row["folder"], -1))

    def write(self, order: Sequence[str]) -> None:
        self._take_in_other_runs()
        pairs = {tuple(folders_of(pair)): pair for pair in self.pairs.values()}
        record = {"format": FORMAT, "folders": {name: asdict(owner) for name, owner in self.owners.items()}}
        with self.output.adding(record, removed=[] if pairs else [PATIENTS]) as stage:
            write_table(stage / RESULTS, self.in_order(order))
            if pairs:
                write_table(stage / PATIENTS, [pairs[folders] for folders in sorted(pairs)])

    def _take_in_other_runs(self) -> None:
        """Another list may have been run into the folder meanwhile."""
        stored = self.read(self.output.folder, with_pairs=False)
        self.owners |= {folder: owner for folder, owner in stored.owners.items() if folder not in self.own}
        self.rows |= {folder: row for folder, row in stored.rows.items() if folder not in self.own}
        for pair in stored.pairs.values():
            if self.own.isdisjoint(folders_of(pair)):
                self.put_pair(pair)

    def _drop_pair_of(self, folder: str) -> None:
        for each in folders_of(self.pairs.get(folder, {})):
            del self.pairs[each]
