"""A synthetic, fetal-like scan with its true fluid mask. It shows the method and says nothing about patients."""

import csv
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ConformalSegLib.basics.files import new_folder
from ConformalSegLib.scan import Grid, Scan

SHAPE, SPACING_MM = (24, 112, 104), (7.5, 2.5, 2.5)
SAMPLE_SEED = 1_000_003  # no bundled model was trained or calibrated on it


def make_phantom(
    seed: int, shape: tuple[int, ...] = SHAPE, spacing_mm: tuple[float, ...] = SPACING_MM, lifelike: bool = False
) -> tuple[Scan, np.ndarray]:
    """Bright fluid around a body, with a placenta, a bright bladder, soft borders, coil shading and noise.

    Args:
        seed: Decides the anatomy, the contrast and the noise.
        shape: Slices, rows and columns.
        spacing_mm: In the same order.
        lifelike: Add what makes real stacks hard: the mother's fat and spinal fluid, the fluid around the fetal
            brain, a coil on one side, and slices that moved or lost signal.

    Returns:
        The scan, and a label map with 1 in the amniotic fluid.
    """
    random = np.random.default_rng(seed)
    axes = ((np.arange(n, dtype=np.float32) - (n - 1) / 2) * mm for n, mm in zip(shape, spacing_mm, strict=True))
    position = np.stack(np.meshgrid(*axes, indexing="ij"), -1)

    def smooth(cells: int) -> np.ndarray:
        field = random.standard_normal((cells,) * 3)
        for length in shape:
            field = np.tensordot(field, ndimage.zoom(np.eye(cells), (1, length / cells), order=3), (0, 0))
        return field

    def ellipsoid(centre: np.ndarray, radii: np.ndarray, turn: np.ndarray) -> np.ndarray:
        """Roughly the distance in mm to its surface, positive inside."""
        return (1 - np.linalg.norm((position - centre) @ turn / radii, axis=-1)) * radii.min()

    upright, pose = np.eye(3), Rotation.from_quat(random.standard_normal(4)).as_matrix()
    size, centre = random.uniform(42, 80), random.uniform(-1, 1, 3) * (4, 14, 10)
    radii = size * random.uniform(0.9, 1.1, 3) * (0.88, 1.2, 1.05)
    womb = ellipsoid(centre, radii, upright) + 2.5 * smooth(5)
    child = size * random.uniform(0.6, 0.95)
    head = ellipsoid(centre + 0.62 * child * pose[:, 0], np.full(3, 0.42 * child), pose)
    body = np.maximum(head, ellipsoid(centre - 0.25 * child * pose[:, 0], child * np.array([0.75, 0.46, 0.42]), pose))
    for _ in range(4):
        limb = Rotation.from_quat(random.standard_normal(4)).as_matrix()
        body = np.maximum(body, ellipsoid(centre + 0.5 * child * limb[:, 1], child * np.array([0.5, 0.13, 0.13]), limb))
    placenta = ellipsoid(centre + radii * pose[:, 2] * 1.25, np.full(3, 0.65 * size), upright)
    bladder = ellipsoid(centre + np.array([0, radii[1] + 22, 0]), random.uniform(12, 24, 3) * (1, 0.7, 1.3), upright)
    mother = ellipsoid(np.zeros(3), np.array([900, 136, 126]), upright)

    softness = random.uniform(1.5, 5.0)
    hazards = np.random.default_rng([seed, 1])  # apart, so that a seed's anatomy is the same with and without them
    fat = np.minimum(mother, hazards.uniform(8, 18) - mother)
    spinal_canal = ellipsoid(centre * (0, 1, 0) + (0, 0, centre[2] + radii[2] + 24), np.array([900, 7, 7]), upright)
    maternal = [(fat, hazards.uniform(0.75, 1.05)), (spinal_canal, 1.0)] if lifelike else []
    brain = [(head - 4, 0.95), (head - 4 - 0.1 * child, 0.55)] if lifelike else [(head - 0.12 * child, 0.55)]
    image = np.zeros(shape)
    for inside_mm, brightness in (
        (mother, 0.3 + 0.07 * smooth(14)),
        *maternal,
        (bladder, random.uniform(0.7, 1.0)),
        (womb + 6, 0.18),
        (womb, random.uniform(0.75, 1.0) + 0.04 * smooth(10)),
        (np.minimum(womb, placenta), random.uniform(0.4, 0.62)),
        (body, 0.28 + 0.07 * smooth(16)),
        *brain,
    ):
        image += (brightness - image) * (0.5 + 0.5 * np.tanh(inside_mm / softness))
    image *= np.exp(random.uniform(0.05, 0.2) * smooth(3))
    if lifelike:
        towards_coil = Rotation.from_quat(hazards.standard_normal(4)).as_matrix()[0]
        image *= np.exp(position @ towards_coil / 300)  # twice as bright every 21 cm
    noise = random.uniform(0.02, 0.09) * random.standard_normal((2, *shape))
    voxels = np.rint(1000 * np.hypot(image + noise[0], noise[1])).astype(np.int16)

    # As with a person's contours, the border is not quite where the image puts it, the less so the softer it is.
    doubt_mm = 0.4 * softness * (smooth(6) + 0.4 * random.standard_normal())
    fluid = np.minimum(womb, -np.maximum(body, placenta)) + doubt_mm > 0
    if lifelike:
        for moved in np.flatnonzero(hazards.random(shape[0]) < 0.2):
            shift = np.rint(hazards.normal(0, 4, 2) / spacing_mm[1:]).astype(int)
            voxels[moved] = np.roll(voxels[moved], shift, (0, 1)) * hazards.uniform(0.65, 1.1)
            fluid[moved] = np.roll(fluid[moved], shift, (0, 1))
    return Scan(voxels, Grid.of(shape, spacing_mm), f"Synthetic phantom {seed}"), fluid.astype(np.uint8)


def write_phantoms(out: Path, train: int, calibration: int, first_seed: int = 0) -> Path:
    """Scans, labels and their case list, whose path is returned."""
    from ConformalSegLib.io.images import write_image

    with new_folder(out) as folder, (folder / "cases.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["patient", "image", "label", "split"])
        for seed, split in enumerate(["train"] * train + ["calibration"] * calibration, first_seed):
            scan, fluid = make_phantom(seed)
            name = f"synthetic{seed:03d}"
            write_image(folder / f"{name}.nii.gz", scan.voxels, scan.grid)
            write_image(folder / f"{name}_label.nii.gz", fluid, scan.grid)
            table.writerow([name, f"{name}.nii.gz", f"{name}_label.nii.gz", split])
    return out / "cases.csv"
