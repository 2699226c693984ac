"""However a study's series and files are ordered, named, split and copied: the same scan or a refusal."""

import random
from collections import Counter

import pytest
from makers import assert_same_scan, small_scan
from pydicom.uid import generate_uid
from studies import as_series, flat, saved, slices_of, spoilt, tagged

from ConformalSegLib import InputError, read_scan

CINE = small_scan((4, 5, 21, 17))
SLICES = slices_of(CINE, AcquisitionTime="101500")
NAMES = ["SA", "SA", "cine_b1", "cine_b2", "extra", "rpt", "FIESTA", "", "Kurzachse über Basis"]
MISLEADING_NAMES = ["localizer", "PSIR", "tagging"]
LATE_ENHANCEMENT = tagged(spoilt([frames[1] for frames in SLICES]), InversionTime=300, CardiacNumberOfImages=1)
EARLIER_TAKE = tagged(spoilt(SLICES[2]), AcquisitionTime="100000")


def split(chance):
    """Into series by slices, by frames, or image by image."""
    parts = chance.randint(1, 5)
    by_slice, by_frame = chance.choices(range(parts), k=5), chance.choices(range(parts), k=4)
    part_of = chance.choice(
        [
            lambda index, frame: by_slice[index],
            lambda index, frame: index,
            lambda index, frame: by_frame[frame],
            lambda index, frame: frame,
            lambda index, frame: chance.randrange(parts),
        ]
    )
    series = {}
    for index, frames in enumerate(SLICES):
        for frame, image in enumerate(frames):
            series.setdefault(part_of(index, frame), []).append(image)
    return list(series.values())


def shuffled_study(chance):
    series = split(chance)
    series += [chance.choice(series) for _ in range(chance.choice([0, 0, 1, 2]))]
    series += [each for each in (LATE_ENHANCEMENT, EARLIER_TAKE) if chance.random() < 0.4]
    numbers = chance.sample(range(1, 99), len(series))
    images = flat(as_series(each, number, chance.choice(NAMES)) for each, number in zip(series, numbers, strict=True))
    images += chance.sample(images, chance.choice([0, 0, 1, 6]))
    chance.shuffle(images)
    anonymised = {
        "InstanceNumber": lambda index: index + 1,
        "CardiacNumberOfImages": None,
        "SeriesInstanceUID": lambda _: generate_uid(),
        "StudyInstanceUID": lambda _: generate_uid(),
        "SOPInstanceUID": "1.2.9",
    }
    return tagged(images, **{keyword: value for keyword, value in anonymised.items() if chance.random() < 0.25})


def outcome_of(seed, folder):
    try:
        scan = read_scan(saved(folder, shuffled_study(random.Random(seed))))
    except InputError:
        return "refused"
    assert scan.voxels.shape == CINE.voxels.shape, f"seed {seed}"
    assert_same_scan(scan, CINE)
    return "same"


@pytest.mark.parametrize("name", MISLEADING_NAMES)
@pytest.mark.parametrize("renamed", [slice(0, 1), slice(2, 3), slice(1, 5)])
def test_a_misleading_name_on_some_slices_never_gives_a_shorter_stack(tmp_path, name, renamed):
    others = [frames for frames in SLICES if frames not in SLICES[renamed]]
    with pytest.raises(InputError, match="the names"):
        read_scan(saved(tmp_path, as_series(flat(others), 5) + as_series(flat(SLICES[renamed]), 6, name)))


def test_a_shuffled_study_gives_the_same_scan_or_a_refusal(tmp_path):
    seeds = [*range(25), 56, 59, 76, 345, 468]  # the last ones cut a slice's frames in pieces, with no count of them
    outcomes = Counter(outcome_of(seed, tmp_path / str(seed)) for seed in seeds)
    assert outcomes["same"] >= 28, "refusing is no way to pass"
