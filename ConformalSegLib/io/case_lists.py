"""CASES: a CSV file, or a folder in a well-known layout."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path

from ConformalSegLib.anatomy.heart import ACDC_LABELS, HEART
from ConformalSegLib.basics.files import parsing, read_json
from ConformalSegLib.calibrating.cases import Case, CaseList
from ConformalSegLib.calibrating.labelled_set import LabelledSet
from ConformalSegLib.errors import InputError
from ConformalSegLib.io.case_table import read_case_table
from ConformalSegLib.io.mnms import read_mnms
from ConformalSegLib.io.patient_names import patient_of, possibly_one_patient
from ConformalSegLib.io.scans import frame_files
from ConformalSegLib.io.suffixes import image_stem, image_suffix, images_in, printable, scans_in

log = logging.getLogger(__name__)


def read_cases(path: str | os.PathLike[str]) -> CaseList:
    """Read a case list, or find the cases of a folder. No voxel is read.

    Args:
        path: A CSV file; a folder with `cases.csv`, or with `images` and `labels`; a folder of ACDC, M&Ms, M&Ms-2, the
            Decathlon or nnU-Net; or a folder of scans.

    Raises:
        InputError: If the list is wrong or ambiguous.
    """
    path = Path(path).absolute()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file():
        return read_case_table(path)
    if (labelled := LabelledSet(path)).exists:
        return labelled.case_list()
    if (path / "cases.csv").is_file():
        return read_case_table(path / "cases.csv")
    if (path / "dataset.json").is_file():
        return _decathlon(path).with_split()
    if infos := sorted([*path.glob("*/Info.cfg"), *path.glob("training/*/Info.cfg")]):
        return CaseList(path, tuple(case for info in infos for case in _acdc_patient(info)), ACDC_LABELS).with_split()
    if challenge := read_mnms(path):
        return challenge.with_split()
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
    stems = ((image_stem(image), image) for image in images_in(folder / "imagesTr"))
    scans = [(stem if stem in files else stem.removesuffix("_0000"), image) for stem, image in stems]
    return _by_patient(folder, scans, files, labels)


def _images_and_labels(folder: Path) -> CaseList:
    """A scan, or a folder of DICOM, has the name of its label."""
    files = {image_stem(path): path for path in images_in(folder / "labels")}
    scans = [(image_stem(path), path) for path in scans_in(folder / "images")]
    scans += [(printable(path.name), path) for path in sorted((folder / "images").glob("[!.]*")) if path.is_dir()]
    return _by_patient(folder, scans, files, {})


def _by_patient(
    folder: Path, scans: list[tuple[str, Path]], label_files: dict[str, Path], labels: dict[str, int]
) -> CaseList:
    patients = [patient_of(name) for name, _ in scans]
    cases = tuple(
        Case(patient, path, label=label_files.get(name), named_by_path=True)
        for patient, (name, path) in zip(patients, scans, strict=True)
    )
    return CaseList(folder, cases, labels, possibly_one_patient=possibly_one_patient(patients))


def _folder_of_scans(folder: Path) -> CaseList:
    """A case for each image file and zip, and for each subfolder, which is taken for one patient's DICOM or frames."""
    from ConformalSegLib.io.dicom.glance import first_image

    cases = [Case(image_stem(path), path) for path in scans_in(folder)]
    for subfolder in sorted(path for path in folder.glob("[!.]*") if path.is_dir()):
        if any((subfolder / name).exists() for name in ("result.json", ".unfinished.json", "results.csv")):
            log.info("Leaving out %s, which holds results.", subfolder)
        else:
            volumes = images_in(subfolder)
            is_one_scan = not volumes or frame_files(subfolder) or first_image(subfolder)
            cases += [Case(printable(subfolder.name), path) for path in ([subfolder] if is_one_scan else volumes)]
    if (not cases and any(folder.iterdir())) or (folder / "DICOMDIR").is_file():
        cases = [Case(printable(folder.resolve().name), folder)]
    else:
        _require_whole_studies(folder, [case.image for case in cases])
    return CaseList(folder, tuple(replace(case, named_by_path=True) for case in cases))


def _require_whole_studies(folder: Path, scans: list[Path]) -> None:
    """A stack may be spread over a study's series, and one part alone would give too small a volume."""
    from ConformalSegLib.io.dicom.glance import first_image

    remedy = "Give one study to `predict`. For `batch`, put each in one subfolder, or name the scans in a case list."
    for path in sorted(set(folder.glob("[!.]*")) - set(scans)):
        if path.is_file() and first_image(path):
            raise InputError(f"{path} is DICOM, but lies in no study's subfolder. {remedy}")
    studies: dict[object, tuple[Path, object]] = {}
    for path in scans:
        if not image_suffix(path) and (image := first_image(path)) and image.study.uid:
            other, series = studies.setdefault(image.study, (path, image.series))
            if series != image.series:
                raise InputError(f"{other} and {path} hold parts of one DICOM study. {remedy}")
