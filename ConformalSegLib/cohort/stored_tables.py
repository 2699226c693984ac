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
    """

    output: Output
    owners: dict[str, Owner] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)
    pairs: dict[str, Row] = field(default_factory=dict)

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
            tables.owners.setdefault(row["folder"], Owner(case_sha256(row["patient"], row["phase"])))
            if row["status"] == FAILED or (out / row["folder"] / RESULT).exists():
                tables.rows[row["folder"]] = row
        for pair in read_back(out / PATIENTS) if PATIENTS in ours else []:
            if not folders_of(pair):  # earlier releases named none
                own = (row for row in tables.rows.values() if row["patient"] == pair["patient"] and row["phase"])
                pair |= {f"{row['phase']}_folder": row["folder"] for row in own}
            if all(folder in tables.rows for folder in folders_of(pair)):
                tables.put_pair(pair)
        return tables

    def put(self, row: Row, owner: Owner, changed: bool) -> None:
        """If the case's result has `changed`, what was derived from the earlier one goes."""
        folder = row["folder"]
        earlier = self.owners.get(folder, owner)
        self.owners[folder] = replace(owner, scan=owner.scan or earlier.scan)
        self.rows[folder] = row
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
        pairs = {tuple(folders_of(pair)): pair for pair in self.pairs.values()}
        record = {"format": FORMAT, "folders": {name: asdict(owner) for name, owner in self.owners.items()}}
        with self.output.adding(record, removed=[] if pairs else [PATIENTS]) as stage:
            write_table(stage / RESULTS, self.in_order(order))
            if pairs:
                write_table(stage / PATIENTS, [pairs[folders] for folders in sorted(pairs)])

    def _drop_pair_of(self, folder: str) -> None:
        for each in folders_of(self.pairs.get(folder, {})):
            del self.pairs[each]
