"""Other MR contrasts, imitated by repainting a cine frame's tissues with the help of its label."""

from dataclasses import replace

import numpy as np
from scipy import ndimage


def imitations(scan, label, seed=0):
    random = np.random.default_rng(seed)
    image = scan.voxels.astype(np.float32) / np.percentile(scan.voxels, 99.5)
    blood, muscle = np.isin(label, (1, 3)), label == 2
    blood_level, muscle_level = np.median(image[blood]), np.median(image[muscle])

    def soft(mask, sigma=1.0):
        return ndimage.gaussian_filter(mask.astype(np.float32), (0, sigma, sigma))

    def noisy(voxels, sigma):
        return np.hypot(
            voxels + sigma * random.standard_normal(image.shape), sigma * random.standard_normal(image.shape)
        )

    def repainted(muscle_value, blood_value, rest):
        within = np.interp(image, (muscle_level, blood_level), (muscle_value, blood_value))
        return soft(label > 0) * within + (1 - soft(label > 0)) * rest

    _, y, x = np.indices(image.shape)
    centre = np.argwhere(label == 3).mean(0)
    scar = soft(muscle & (np.cos(np.arctan2(y - centre[1], x - centre[2]) - random.uniform(0, 6.28)) > 0.6))
    lines = np.cos(np.pi * x * scan.grid.spacing_mm[2] / 8) * np.cos(np.pi * y * scan.grid.spacing_mm[1] / 8)
    voxels = {
        "late gadolinium": noisy(soft(repainted(0.08, 0.55, 0.8 * np.sqrt(image)) + 0.65 * scar, 0.7), 0.06),
        "late gadolinium, no scar": noisy(soft(repainted(0.12, 0.55, 0.7 * image**0.7), 0.7), 0.05),
        "black blood": noisy(repainted(0.45, 0.08, np.sqrt(image) * 0.7), 0.03),
        "T1 map": noisy(
            repainted(0.55, 0.85, np.interp(image, (0, 0.06, 0.15, 0.5, 1), (0.4, 0.4, 0.5, 0.55, 0.15))), 0.03
        )
        + (image < 0.05) * random.uniform(-0.4, 0.5, image.shape),
        "perfusion": noisy(soft(repainted(0.15, 1.0, 0.3 * image), 1.5), 0.03),
        "tagging": noisy(np.sqrt(image) * (1 - (1 - 0.9 * soft(blood)) * 0.8 * (1 - np.abs(lines) ** 0.5)), 0.02),
        "inverted": 1 - image,
    }
    return {name: replace(scan, voxels=each.astype(np.float32)) for name, each in voxels.items()}
