"""The rule for every write: replace only what an earlier run wrote and nobody has changed, and otherwise refuse.

Files that are written together have a record, a JSON file with their checksums. A file that stands alone ends with a
seal, which is its own checksum.
"""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ConformalSegLib.basics.files import (
    parsing,
    read_json,
    remove_abandoned_stages,
    replacing,
    require_folder,
    sha256_of,
    sha256_of_file,
    staging,
    write_json,
)
from ConformalSegLib.errors import InputError

Json = dict[str, Any]
Checksums = dict[str, str]  # by the file's name, relative to the folder

COPYING_S = 0.1  # a copy gives files new times, in any order
WRITING_S = 60  # the longest that one run's files lie apart
SEAL_BYTES = 90  # as `seal_of` gives it


def not_ours(path: Path, what: str) -> InputError:
    return InputError(f"{path} exists and is not part of an earlier {what}. Move it away, or write to another place.")


def changed(path: Path) -> InputError:
    return InputError(
        f"{path} was changed after it was written, so it is not replaced. Move it away, or write to another place."
    )


def is_intact(content: Json) -> bool:
    """Whether it matches the checksum that it holds."""
    return content["sha256"] == sha256_of({key: value for key, value in content.items() if key != "sha256"})


def modified_after(path: Path, other: Path, by_s: float = COPYING_S) -> bool:
    return path.stat().st_mtime > other.stat().st_mtime + by_s


@dataclass(frozen=True)
class Output:
    """Files in a folder that are written together. The record is written last, and they are whole while it exists.

    Attributes:
        what: Its name in messages, such as "result".
        record: The name of the JSON file that gets the checksums.
        journal: The name of the file that holds them while a write is under way.
        recognise: For a record of a release that stored no checksums. Given its path and content, it says of each
            file, the record included, whether that is still as it was written.
        unrecorded: The checksums of such a release's files that had no record, and that the caller has found unchanged.
    """

    folder: Path
    what: str
    record: str
    journal: str
    recognise: Callable[[Path, Json], Mapping[str, bool]] = lambda record, content: {}
    unrecorded: Mapping[str, str] = field(default_factory=dict)

    def require_free(self, names: Iterable[str] = (), inputs: Iterable[Path] = ()) -> Checksums:
        """Refuse unless the earlier files are all unchanged, and `names` are no other files. Returns the earlier ones.

        `inputs` are files that the run reads, and so must not replace.
        """
        earlier = self._replaceable(None, names)
        replaced = {(self.folder / name).resolve() for name in earlier}
        if read := next((path for path in inputs if path.resolve() in replaced), None):
            raise InputError(f"{read} is an input, and would be replaced with its {self.what}. Write elsewhere.")
        return earlier

    @contextmanager
    def replacing(self, content: Json) -> Iterator[Path]:
        """Yield a folder to write in. Its files then take the place of all earlier ones, with `content` as record."""
        with self._stage() as stage:
            yield stage
            new = _checksums_in(stage)
            earlier = self.require_free(new)
            self._commit(stage, content, new, earlier, removed=[self.record, *(earlier.keys() - new.keys())])

    @contextmanager
    def adding(self, content: Json, removed: Collection[str] = ()) -> Iterator[Path]:
        """As `replacing`, but the earlier files of other names stay, changed or not, unless they are `removed`."""
        with self._stage() as stage:
            yield stage
            new = _checksums_in(stage)
            self._replaceable({*new, *removed}, new)
            earlier = {name: self._checksum(name, accepted) for name, accepted in self._written().items()}
            kept = {name: checksum for name, checksum in earlier.items() if name not in removed}
            self._commit(stage, content, kept | new, earlier, removed=[name for name in removed if name in earlier])

    def withdraw(self) -> None:
        """Make the files no longer whole, and leave them for the next write to replace."""
        self.require_free()
        (self.folder / self.record).replace(self.folder / self.journal)

    @contextmanager
    def _stage(self) -> Iterator[Path]:
        require_folder(self.folder)
        remove_abandoned_stages(self.folder / self.record)
        with staging(self.folder / self.record) as stage:
            yield stage

    def _commit(self, stage: Path, content: Json, checksums: Checksums, earlier: Checksums, removed: list[str]) -> None:
        names = _names_in(stage)
        record = {key: value for key, value in content.items() if key != "sha256"} | {"checksums": checksums}
        write_json(stage / self.record, record)
        stored = read_json(stage / self.record)  # with keys and numbers as they will be read
        write_json(stage / self.record, stored | {"sha256": sha256_of(stored)})
        write_json(stage / self.journal, {"checksums": checksums, "earlier": earlier})

        (stage / self.journal).replace(self.folder / self.journal)
        for name in removed:
            (self.folder / name).unlink(missing_ok=True)
        for name in (*names, self.record):
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).replace(self.folder / name)
        (self.folder / self.journal).unlink()

    def _replaceable(self, only: set[str] | None, new: Iterable[str]) -> Checksums:
        """The earlier files that exist, or `only` those of them. Each must be unchanged, and no `new` name taken."""
        require_folder(self.folder)
        written, earlier = self._written(), {}
        for name in new:
            require_folder((self.folder / name).parent)
            if name not in written and os.path.lexists(self.folder / name):
                raise not_ours(self.folder / name, self.what)
        for name, accepted in written.items():
            path = self.folder / name
            if (only is None or name in only) and os.path.lexists(path):
                earlier[name] = self._checksum(name, accepted)
                if not earlier[name]:
                    raise changed(path)
        return earlier

    def _checksum(self, name: str, accepted: set[str]) -> str:
        """The file's checksum if it is an accepted one, and else an empty one, which no file has."""
        path = self.folder / name
        checksum = sha256_of_file(path) if path.is_file() and not path.is_symlink() else ""
        return checksum if checksum in accepted else ""

    def _written(self) -> dict[str, set[str]]:
        """Each file that earlier runs wrote, with the checksums that it may have."""
        written = {name: {checksum} for name, checksum in self.unrecorded.items()}
        for path in (self.folder / self.journal, self.folder / self.record):
            if os.path.lexists(path):
                for name, checksum in self._listed_in(path):
                    if (self.folder / name).parent.resolve().is_relative_to(self.folder.resolve()):
                        written.setdefault(name, set()).add(checksum)
        return written

    def _listed_in(self, record: Path) -> list[tuple[str, str]]:
        try:
            with parsing(record):
                content = read_json(record)
                if "checksums" in content:
                    listed = [*content["checksums"].items(), *content.get("earlier", {}).items()]
                    intact = record.name == self.journal or is_intact(content)
                else:
                    unchanged = dict(self.recognise(record, content))
                    intact = unchanged.pop(record.name)
                    listed = [(name, "") for name in unchanged]
                    listed += [(name, sha256_of_file(self.folder / name)) for name in unchanged if unchanged[name]]
        except (InputError, IsADirectoryError) as error:
            raise not_ours(record, self.what) from error
        if not intact:
            raise changed(record)
        return listed


def _names_in(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _checksums_in(folder: Path) -> Checksums:
    return {name: sha256_of_file(folder / name) for name in _names_in(folder)}


def seal_of(content: bytes) -> bytes:
    """A last line that HTML and Markdown do not show, and that a zip file can hold as its comment."""
    return f"<!-- ConformalSeg {hashlib.sha256(content).hexdigest()} -->\n".encode().rjust(SEAL_BYTES, b"\n")


def require_replaceable(path: Path, what: str, recognise: Callable[[Path], bool] | None = None) -> None:
    """Refuse unless `path` is free, or sealed and unchanged. `recognise` judges a file that has no seal."""
    require_folder(path.parent)
    if not os.path.lexists(path):
        return
    if not path.is_file() or path.is_symlink():
        raise not_ours(path, what)
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 100_000))
        was_sealed = re.search(rb"<!-- ConformalSeg [0-9a-f]{64} -->", file.read())
    if was_sealed:
        content = path.read_bytes()
        if content[-SEAL_BYTES:] != seal_of(content[:-SEAL_BYTES]):
            raise changed(path)
    elif not (recognise and recognise(path)):
        raise not_ours(path, what)


def write_sealed(path: Path, content: bytes, what: str, recognise: Callable[[Path], bool] | None = None) -> None:
    """Write a page, a card or an archive that stands alone, under the rule."""
    require_replaceable(path, what, recognise)
    with replacing(path) as temporary:
        temporary.write_bytes(content + seal_of(content))
