"""A synthetic heart that beats, with its true labels, and a tiny model that knows such hearts."""

import numpy as np
from makers import QUICK_TRAINING
from scipy import ndimage

from ConformalSegLib import Grid, Scan
from ConformalSegLib.io.images import write_image

SHAPE, SPACING_MM = (12, 48, 48), (10, 3, 3)
FRAMES, ED_FRAME, ES_FRAME = 12, 1, 5  # frames count from 1
NEW_SEED = 9002  # a heart of middling size, which `train_heart_model` does not use
RV, MYO, LV = 1, 2, 3


def contraction(frames):
    """For each frame, from 0 at ED to 1 at ES, which comes a third of the way through the beat."""
    beat = np.arange(frames) / frames
    return np.interp(beat, (0, 0.2, 1 / 3, 0.6, 0.85, 1), (0, 0.7, 1, 0.35, 0.25, 0))


def beating_heart(seed=NEW_SEED, shape=SHAPE, spacing_mm=SPACING_MM, frames=FRAMES):
    """A short-axis cine, base first, and its classes [frame, k, j, i]. The stack reaches past the base and the apex."""
    random = np.random.default_rng(seed)
    axes = ((np.arange(count) - (count - 1) / 2) * mm for count, mm in zip(shape, spacing_mm, strict=True))
    z, y, x = np.meshgrid(*axes, indexing="ij")
    radius_mm, wall_mm, squeeze = random.uniform(24, 30), random.uniform(8, 10), random.uniform(0.2, 0.36)
    base_mm, apex_mm = random.uniform(-44, -36), random.uniform(30, 38)
    turn, shift_mm = random.uniform(-0.4, 0.4), random.uniform(-4, 4, 2)
    across = x * np.cos(turn) + y * np.sin(turn) - 14 + shift_mm[0]
    along = y * np.cos(turn) - x * np.sin(turn) + shift_mm[1]

    def smooth(cells):
        return ndimage.zoom(random.standard_normal((cells,) * 3), np.divide(shape, cells), order=3)

    def cup(centre_mm, radii_mm, top_mm, tip_mm):
        """Roughly the distance in mm to the side of a cup that opens towards the base, positive inside."""
        depth = np.maximum(z - top_mm, 0) / (tip_mm - top_mm)
        reach = np.sqrt(((across - centre_mm) / radii_mm[0]) ** 2 + (along / radii_mm[1]) ** 2 + depth**4)
        return (1 - reach) * min(radii_mm)

    chest, shading = 0.42 + 0.07 * smooth(9), np.exp(0.1 * smooth(3))
    # As with a person's contours, the border is not quite where the image puts it.
    doubt_mm = 0.5 * smooth(5) + 0.4 * random.standard_normal()
    images, classes = [], np.zeros((frames, *shape), np.uint8)
    for frame, share in enumerate(contraction(frames)):
        top_mm, inner_mm = base_mm + 7 * share, radius_mm * (1 - squeeze * share)
        outer_mm = np.sqrt(inner_mm**2 + (radius_mm + wall_mm) ** 2 - radius_mm**2)  # the muscle keeps its area
        insides_mm = {
            RV: cup(-0.85 * outer_mm, (1.25 * inner_mm, 1.35 * inner_mm), top_mm, apex_mm - 5),
            MYO: cup(0, (outer_mm, outer_mm), top_mm, apex_mm + wall_mm),
            LV: cup(0, (inner_mm, inner_mm), top_mm, apex_mm),
        }
        image = chest.copy()
        for (number, inside_mm), brightness in zip(insides_mm.items(), (0.85, 0.16, 1.0), strict=True):
            image += (brightness - image) * (0.5 + 0.5 * np.tanh(inside_mm / 1.5)) * (z > top_mm)
            classes[frame][(inside_mm + doubt_mm > 0) & (z > top_mm)] = number
        images.append(np.hypot(image * shading + random.normal(0, 0.03, shape), random.normal(0, 0.03, shape)))
    voxels = np.rint(1000 * np.array(images)).astype(np.int16)
    times_ms = tuple(900 / frames * frame for frame in range(frames))
    return Scan(voxels, Grid.of(shape, spacing_mm), f"Synthetic heart {seed}", times_ms), classes


def heart_cases(folder, seeds, shape=SHAPE, spacing_mm=SPACING_MM, **columns):
    """A case list with ED and ES of each seed's heart. Each further column is a function of the seed."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [["patient", "phase", "image", "label", *columns]]
    for seed in seeds:
        cine, classes = beating_heart(seed, shape, spacing_mm, frames=3)
        for frame, phase in enumerate(("ED", "ES")):
            image, label = f"{seed}_{phase}.nii", f"{seed}_{phase}_label.nii"
            write_image(folder / image, cine.voxels[frame], cine.grid)
            write_image(folder / label, classes[frame], cine.grid)
            rows.append([seed, phase, image, label, *(column(seed) for column in columns.values())])
    (folder / "cases.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return folder / "cases.csv"


def train_heart_model(folder, shape=SHAPE, spacing_mm=SPACING_MM, steps=200):
    """Train on 12 hearts and calibrate on 20, which support 95%. Returns the model's folder."""
    from ConformalSegLib.cli import main

    def split(seed):
        return "train" if seed < 12 else "calibration"

    cases, model = heart_cases(folder / "cases", range(32), shape, spacing_mm, split=split), folder / "beating-heart"
    training = ["--labels", f"RV={RV},MYO={MYO},LV={LV}", *QUICK_TRAINING, "--steps", steps]
    for command in (["train", cases, "--out", model, *training], ["calibrate", cases, "--out", model]):
        assert main(list(map(str, command))) == 0
    return model


def redrawn(classes):
    """As a reader might correct it: in its fullest slice, part of the wall goes to the cavity."""
    classes = classes.copy()
    plane = classes[np.count_nonzero(classes == LV, (1, 2)).argmax()]
    plane[ndimage.binary_dilation(plane == LV) & (plane == MYO)] = LV
    return classes


def counted(pair, grid):
    """The measurements of the classes at ED and ES, by plain counting."""
    numbers = {"LV_mass": 1.05 * grid.voxel_ml * np.count_nonzero(pair[0] == MYO)}
    for name, number in (("LV", LV), ("RV", RV)):
        edv, esv = (grid.voxel_ml * np.count_nonzero(classes == number) for classes in pair)
        numbers |= {
            f"{name}_EDV": edv,
            f"{name}_ESV": esv,
            f"{name}_SV": edv - esv,
            f"{name}_EF": 100 - 100 * esv / edv,
        }
    return numbers
