"""The files of a study: those in a folder, in a zip, or listed by a DICOMDIR. A zip is never unpacked to disk."""

import io
import itertools
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from pydicom.uid import MediaStorageDirectoryStorage

from ConformalSegLib.errors import InputError
from ConformalSegLib.io.dicom.headers import Header, naming_damage, read_header
from ConformalSegLib.io.suffixes import is_zip

MAX_FILES = 50_000
MAX_MEMBER_BYTES = 2 * 10**9
MAX_UNPACKED_BYTES = 30 * 10**9
SYSTEM_FILES = {".ds_store", "thumbs.db", "desktop.ini", "dicomdir"}


@dataclass(frozen=True)
class ZipMember:
    archive: Path
    name: str
    opened: zipfile.ZipFile | None = field(default=None, compare=False)  # saves reading the index for each member

    def __str__(self) -> str:
        return f"{self.archive}/{self.name}"

    def open(self, mode: Literal["rb"], /) -> IO[bytes]:
        with ExitStack() as closing:
            archive = self.opened or closing.enter_context(zipfile.ZipFile(self.archive))
            try:
                return io.BytesIO(archive.read(self.name))
            except RuntimeError as error:  # a password, or a compression that Python lacks
                raise InputError(
                    f"{self.archive} has a password or an unusual compression. Unpack it, and give the folder."
                ) from error
            except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                raise InputError(f"{self.archive} is damaged ({error}). Copy it again.") from error


File = Path | ZipMember


def lasting(file: File) -> File:
    """A file that can still be opened once `study_files` has ended."""
    return replace(file, opened=None) if isinstance(file, ZipMember) else file


@contextmanager
def study_files(path: Path) -> Iterator[list[File]]:
    """Without the files that operating systems add."""
    with ExitStack() as closing:
        files: list[File] = []
        for file in _paths(path):
            files += _members(file, closing) if is_zip(file) else [file]
            check_count(len(files), path)
        yield [file for file in files if not _is_system_file(file)]


def check_count(files: int, source: object) -> None:
    if files > MAX_FILES:
        raise InputError(f"{source} holds more than the limit of {MAX_FILES:,} files. Give the folder of one study.")


def _paths(path: Path) -> list[Path]:
    if path.is_dir():
        paths = list(itertools.islice(_files_under(path, set()), MAX_FILES + 1))
        check_count(len(paths), path)
        return paths
    return _listed_by(path) if path.stem.upper() == "DICOMDIR" else [path]


def _files_under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Unlike `rglob` it enters linked folders, keeps broken links, and raises for a folder that cannot be listed."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if not path.is_dir():
            if path.is_file() or not path.exists():
                yield path
        elif path.resolve() not in seen and path.resolve() not in folder.resolve().parents:
            yield from _files_under(path, seen)


def is_broken_link(file: File) -> bool:
    return isinstance(file, Path) and file.is_symlink() and not file.exists()


def _listed_by(dicomdir: Path) -> list[Path]:
    """A mounted disc may show its names in another letter case."""
    with naming_damage(dicomdir):
        index = read_header(dicomdir)
        if index.file_meta.get("MediaStorageSOPClassUID") != MediaStorageDirectoryStorage:
            return [dicomdir]
        names = {Header.of(record, {}).words("ReferencedFileID") for record in index.DirectoryRecordSequence} - {()}
    folder = dicomdir.parent
    present = {tuple(map(str.upper, path.relative_to(folder).parts)): path for path in _paths(folder)}
    if missing := sorted(names - present.keys()):
        raise InputError(
            f"{dicomdir} misses {len(missing)} of the {len(names)} files that it lists, such as "
            f"{'/'.join(missing[0])}. Copy the whole disc again, or give the folder to read what is there."
        )
    return [present[name] for name in names]


def _members(path: Path, closing: ExitStack) -> list[File]:
    try:
        archive = closing.enter_context(zipfile.ZipFile(path))
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
    members = [member for member in archive.infolist() if not member.is_dir()]
    sizes = [member.file_size for member in members]
    if sum(sizes) > MAX_UNPACKED_BYTES or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**9} GB, or of "
            f"{MAX_MEMBER_BYTES // 10**9} GB a file. Unpack it, and give the folder of one study."
        )
    if len({member.filename for member in members}) < len(members):
        raise InputError(f"{path} holds several files under one name. Export it again, with a folder for each series.")
    return [ZipMember(path.absolute(), member.filename, archive) for member in members]


def _is_system_file(file: File) -> bool:
    name = PurePosixPath(file.name).name.lower()
    return name in SYSTEM_FILES or name.startswith("._")
