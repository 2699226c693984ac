"""Adding a model from a folder or a zip to a folder of models."""

import filecmp
import itertools
import shutil
import zipfile
from pathlib import Path, PurePosixPath

from ConformalSegLib.anatomy.structures import plain_name
from ConformalSegLib.basics.files import parsing, staging
from ConformalSegLib.description import CALIBRATION, CARD, DESCRIPTION, WEIGHTS
from ConformalSegLib.errors import InputError
from ConformalSegLib.model import MAX_WEIGHTS_BYTES, Model

FILES = (DESCRIPTION, WEIGHTS, CALIBRATION, CARD)


def install_model(source: Path, library: Path) -> Path:
    """Copy and verify it. A different model of the same name is kept, and this one is numbered."""
    with staging(library / "adding") as stage:
        copy = stage / "model"
        copy.mkdir()
        if source.is_dir():
            for name in (name for name in FILES if (source / name).is_file()):
                shutil.copyfile(source / name, copy / name)
        else:
            _unzip(source, copy)
        try:
            model = Model.load(copy)
            model.require_calibration()
        except InputError as error:
            raise InputError(str(error).replace(str(copy.resolve()), str(source))) from error
        name = plain_name(model.description.name)[:60] or "model"
        for number in itertools.count(1):
            target = library / (name if number == 1 else f"{name}-{number}")
            if not target.exists():
                return copy.rename(target)
            if len(filecmp.cmpfiles(copy, target, FILES[:3], shallow=False)[0]) == 3:
                break
        return target


def _unzip(source: Path, folder: Path) -> None:
    """Only a model's own files are read, and they are written under names of ours."""
    with parsing(source), zipfile.ZipFile(source) as archive:
        members = {PurePosixPath(member.filename.replace("\\", "/")): member for member in archive.infolist()}
        homes = [path.parent for path in members if path.name == DESCRIPTION]
        if len(homes) != 1:
            raise InputError(f"{source} holds {len(homes)} files named {DESCRIPTION}. Zip one model's folder.")
        for name in FILES:
            if member := members.get(homes[0] / name):
                if member.file_size > MAX_WEIGHTS_BYTES:
                    raise InputError(f"{name} in {source} is above the limit of {MAX_WEIGHTS_BYTES // 10**6} MB.")
                with archive.open(member) as content, (folder / name).open("wb") as target:
                    shutil.copyfileobj(content, target)
