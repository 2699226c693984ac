"""Small inputs, built as other tools write them."""

import itertools
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid
from scipy.spatial.transform import Rotation

from ConformalSegLib import Grid, Scan
from ConformalSegLib.io.images import write_image
from ConformalSegLib.phantom import make_phantom

STORED = Path(__file__).parent / "stored"
COARSE = (10, 32, 30), (18, 9, 9)  # shape and spacing of the phantoms that the models in STORED know
QUICK_TRAINING = ["--network", "tiny-unet", "--loss", "ce-dice", "--optimiser", "muon", "--learning-rate", 0.02]
QUICK_TRAINING += ["--steps", 100, "--batch", 4]
LPS_RAS = np.diag([-1.0, -1, 1, 1])
ORIENTATIONS = list(itertools.product(itertools.permutations(range(3)), itertools.product((False, True), repeat=3)))


def small_scan(shape=(6, 21, 17), seed=0):
    """Noise on an oblique, off-centre grid with three different spacings."""
    grid = rotated(Grid.of(shape[-3:], (10, 1.25, 1.5)), (20, 35, 50))
    grid.affine[:3, 3] = -31.5, 12.25, 80
    return Scan(np.random.default_rng(seed).integers(0, 1000, shape).astype(np.int16), grid)


def rotated(grid, degrees):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return Grid(grid.shape, turn @ grid.affine)


def respaced(scan, spacing_mm):
    return replace(scan, grid=Grid.of(scan.grid.shape, spacing_mm))


def reoriented(voxels, grid, order, flips):
    """The same voxels at the same places in the patient, stored another way."""
    affine = grid.affine.copy()
    for axis in np.flatnonzero(flips):
        voxels = np.flip(voxels, axis)
        affine[:, 3] += affine[:, 2 - axis] * (grid.shape[axis] - 1)
        affine[:, 2 - axis] *= -1
    voxels = np.ascontiguousarray(voxels.transpose(order))
    return voxels, Grid(voxels.shape, affine[:, [*(2 - axis for axis in order[::-1]), 3]])


def beating(ed, es, weights=(0.25, 0, 0.3, 0.7, 1, 0.6)):
    """A cine that fades between two real frames: by default ED is frame 2 and ES frame 5."""
    return Scan(np.array([(1 - w) * ed.voxels + w * es.voxels for w in weights], np.float32), ed.grid, "cine")


def written(path, scan):
    write_image(path, scan.voxels, scan.grid)
    return path


def coarse_cases(folder, seeds, **columns):
    """A case list of coarse phantoms. Each further column is a function of the seed."""
    rows = [["patient", "image", "label", *columns]]
    for seed in seeds:
        scan, fluid = make_phantom(seed, *COARSE)
        for suffix, voxels in (("", scan.voxels), ("_label", fluid), ("_bright", (scan.voxels > 600).view(np.uint8))):
            write_image(folder / f"{seed}{suffix}.nii", voxels, scan.grid)
        rows.append([seed, f"{seed}.nii", f"{seed}_label.nii", *(column(seed) for column in columns.values())])
    (folder / "cases.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return folder / "cases.csv"


def nifti(path, voxels, grid, **fields):
    """Written by nibabel, with only an sform; `fields` then overwrite the header."""
    image = nibabel.Nifti1Image(voxels.T, LPS_RAS @ grid.affine, dtype=voxels.dtype)
    image.to_filename(path)
    if fields:
        content = path.read_bytes()
        header = nibabel.Nifti1Header(content[:348], check=False)
        for name, value in fields.items():
            header[name] = value
        path.write_bytes(header.binaryblock + content[348:])
    return path


def nrrd(path, voxels, grid, first_axis=None, **fields):
    """As Slicer writes it. `first_axis` is the kind of a fourth axis, which is stored fastest."""
    directions = " ".join("({},{},{})".format(*column) for column in grid.affine[:3, :3].T)
    data = np.moveaxis(voxels, 0, -1) if first_axis else voxels
    lines = [
        "NRRD0004",
        f"type: {voxels.dtype.name.replace('float32', 'float')}",
        f"dimension: {data.ndim}",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, data.shape[::-1]))}",
        f"space directions: {'none ' if first_axis else ''}{directions}",
        f"kinds: {first_axis + ' ' if first_axis else ''}domain domain domain",
        "endian: little",
        "encoding: raw",
        "space origin: ({},{},{})".format(*grid.affine[:3, 3]),
        *(f"{key}:={value}" for key, value in fields.items()),
    ]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + data.tobytes())
    return path


def _dataset(pixels, sop_class, **tags):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.SOPClassUID, file.Modality, file.PatientID, file.StudyInstanceUID = sop_class, "MR", "synthetic", "1.2.3"
    file.FrameOfReferenceUID = "1.2.4"
    file.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16)
    file.update(tags)
    return file


def _geometry(grid, index):
    def text(values):
        return [f"{value:.8g}" for value in values]

    return {
        "ImagePositionPatient": text((grid.affine @ (0, 0, index, 1))[:3]),
        "ImageOrientationPatient": text(grid.direction[:, :2].T.ravel()),
        "PixelSpacing": text(grid.spacing_mm[1:]),
    }


def dicom_images(scan, slices_a_series=None, first_series=1, timed=True, **tags):
    """Classic MR images, by (frame, slice)."""
    frames, images = scan.voxels.reshape(-1, *scan.grid.shape), {}
    for frame, index in np.ndindex(frames.shape[:2]):
        number = first_series + (index // slices_a_series if slices_a_series else 0)
        image = _dataset(frames[frame, index], MRImageStorage, **_geometry(scan.grid, index))
        image.SeriesNumber, image.SeriesInstanceUID = number, f"1.2.3.{number}"
        image.SeriesDescription, image.SliceThickness = f"cine_sax_b{number}", 8
        image.InstanceNumber, image.CardiacNumberOfImages = 1 + index * len(frames) + frame, len(frames)
        if timed:
            image.TriggerTime = frame * (40 + index)  # each slice has its own heart rate
        image.update(tags)
        images[frame, index] = image
    return images


def dicom(folder, scan, slices_a_series=None, first_series=1, timed=True, **tags):
    """Their files, without suffixes and with names that say nothing. Returns them by (frame, slice)."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {}
    for (frame, index), image in dicom_images(scan, slices_a_series, first_series, timed, **tags).items():
        files[frame, index] = folder / generate_uid(entropy_srcs=[f"{image.SeriesNumber}/{frame}/{index}"])[-10:]
        pydicom.dcmwrite(files[frame, index], image, enforce_file_format=True)
    return files


def enhanced_dicom(path, scan, slices):
    """One multi-frame file with these slices, its frames shuffled."""

    def item(**tags):
        dataset = Dataset()
        dataset.update(tags)
        return [dataset]

    planes = np.random.default_rng(0).permutation(list(itertools.product(range(len(scan.voxels)), slices)))
    shared = _geometry(scan.grid, 0)
    file = _dataset(scan.voxels[tuple(planes.T)], EnhancedMRImageStorage, SeriesInstanceUID="1.2.3.1", SeriesNumber=1)
    file.SharedFunctionalGroupsSequence = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=shared["ImageOrientationPatient"]),
        PixelMeasuresSequence=item(PixelSpacing=shared["PixelSpacing"], SliceThickness=8),
    )
    file.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=_geometry(scan.grid, index)["ImagePositionPatient"]),
            CardiacSynchronizationSequence=item(NominalCardiacTriggerDelayTime=40.0 * frame),
        )[0]
        for frame, index in planes
    ]
    path.parent.mkdir(exist_ok=True)
    pydicom.dcmwrite(path, file, enforce_file_format=True)
    return path


def blocks(page, language):
    """The code blocks of a page of the manual."""
    text = (Path(__file__).parents[1] / page).read_text()
    return list(map(textwrap.dedent, re.findall(rf"```{language}\n(.*?) *```", text, re.DOTALL)))


def figures(result):
    """Every value and bound, as one array."""
    return np.array([[each.value, each.lower, each.upper] for each in result.measurements.values()], float)


def assert_same_scan(actual, expected):
    np.testing.assert_array_equal(actual.voxels, expected.voxels)
    np.testing.assert_allclose(actual.grid.affine, expected.grid.affine, atol=1e-3)
