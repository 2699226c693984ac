"""CASES: a CSV file, or a folder in a well-known layout."""

import os
import re
from pathlib import Path

from ConformalSegLib.anatomy.heart import ACDC_LABELS, HEART
from ConformalSegLib.basics.files import parsing, read_json
from ConformalSegLib.calibrating.cases import Case, CaseList
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_table import read_case_table
from ConformalSegLib.io.suffixes import image_stem, images_in


def read_cases(path: str | os.PathLike[str]) -> CaseList:
    path = Path(path).absolute()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file():
        return read_case_table(path)
    if (path / "cases.csv").is_file():
        return read_case_table(path / "cases.csv")
    if (path / "dataset.json").is_file():
        return _decathlon(path).with_split()
    if infos := sorted([*path.glob("*/Info.cfg"), *path.glob("training/*/Info.cfg")]):
        return CaseList(path, tuple(case for info in infos for case in _acdc_patient(info)), ACDC_LABELS).with_split()
    if (path / "images").is_dir() and (path / "labels").is_dir():
        return _images_and_labels(path).with_split()
    return _folder_of_scans(path)


def _acdc_patient(info: Path) -> list[Case]:
    patient = info.parent.name
    with parsing(info):
        fields = dict(re.findall(r"(\w+):\s*(\S+)", info.read_text("utf-8-sig")))
        height, weight = (float(fields[key]) if key in fields else None for key in ("Height", "Weight"))
        stems = {phase: f"{patient}_frame{int(fields[phase]):02d}" for phase in HEART.phases}
    files = {image_stem(path): path for path in images_in(info.parent)}
    return [
        Case(
            patient,
            files.get(stem, info.parent / f"{stem}.nii.gz"),
            phase,
            files.get(f"{stem}_gt"),
            None,
            height,
            weight,
            columns={"group": fields["Group"]} if "Group" in fields else {},
        )
        for phase, stem in stems.items()
    ]


def _decathlon(folder: Path) -> CaseList:
    """Also nnU-Net's layout, which adds a channel number to each image and turns the label table round."""
    description = read_json(folder / "dataset.json")
    with parsing(folder / "dataset.json"):
        pairs = ((value, key) if key.isdigit() else (key, value) for key, value in description["labels"].items())
        labels = {name: int(value) for name, value in pairs if int(value)}
        if len(description.get("channel_names") or description.get("modality") or ()) > 1:
            raise InputError(f"{folder} has several channels for each case. A model reads one; list it in a CSV.")
    files = {image_stem(path): path for path in images_in(folder / "labelsTr")}
    cases = []
    for image in images_in(folder / "imagesTr"):
        stem = image_stem(image)
        name = stem if stem in files else stem.removesuffix("_0000")
        # nnU-Net's copy of ACDC names frames like this, and two frames are one patient.
        cases.append(Case(re.sub(r"_frame\d+$", "", name), image, label=files.get(name)))
    return CaseList(folder, tuple(cases), labels)


def _images_and_labels(folder: Path) -> CaseList:
    """A scan, or a folder of DICOM, has the name of its label."""
    files = {image_stem(path): path for path in images_in(folder / "labels")}
    scans = [(image_stem(path), path) for path in images_in(folder / "images")]
    scans += [(path.name, path) for path in sorted((folder / "images").glob("[!.]*")) if path.is_dir()]
    return CaseList(folder, tuple(Case(name, path, label=files.get(name)) for name, path in scans))


def _folder_of_scans(folder: Path) -> CaseList:
    """A case for each image file, and for each subfolder, which is taken for one patient's DICOM."""
    cases = [Case(image_stem(path), path) for path in images_in(folder)]
    for subfolder in sorted(path for path in folder.glob("[!.]*") if path.is_dir()):
        if not any((subfolder / name).exists() for name in ("result.json", "results.csv")):
            cases += [Case(subfolder.name, path) for path in images_in(subfolder) or [subfolder]]
    if not cases and any(folder.iterdir()):
        cases = [Case(folder.resolve().name, folder)]
    return CaseList(folder, tuple(cases))
