"""Our DICOM files, as other people's tools read and judge them."""

import json
import subprocess
import sysconfig
import xml.etree.ElementTree as ElementTree
from pathlib import Path

from ConformalSegLib.io.alignment import placed
from ConformalSegLib.io.images import read_image


def errors(path):
    report = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
    return {line for line in report.splitlines() if line.startswith("Error")}


def masks_by_dcmqi(path, grid):
    (folder := path.with_suffix("")).mkdir()
    reader = Path(sysconfig.get_path("scripts"), "segimage2itkimage")
    subprocess.run(
        [reader, "--inputDICOM", path, "--outputDirectory", folder, "-t", "nrrd"], check=True, capture_output=True
    )
    masks = {}
    for (segment,) in json.loads((folder / "meta.json").read_text())["segmentAttributes"]:
        image = read_image(folder / f"{segment['labelID']}.nrrd")
        masks[segment["SegmentLabel"]] = placed(image.voxels > 0, image.grid, grid, cropped=True)
    return masks


def numbers_by_dcmtk(path):
    """By tracking identifier: the code of the measurement, and (value, unit) of it and of each of its properties."""
    tree, found = ElementTree.fromstring(subprocess.check_output(["dsr2xml", path])), {}
    for group in tree.iter("container"):
        if group.findtext("concept/meaning") == "Measurement Group":
            numbers = [(float(each.findtext("value")), each.findtext("unit/value")) for each in group.iter("num")]
            found[group.findtext("text/value")] = group.findtext("num/concept/value"), numbers
    return found
