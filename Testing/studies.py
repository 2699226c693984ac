"""Studies as scanners, archives and anonymisers export them. Images are pydicom datasets until they are saved."""

import copy

import numpy as np
import pydicom
from makers import dicom_images
from pydicom.dataset import Dataset
from pydicom.uid import generate_uid


def slices_of(scan, **tags):
    """[slice][frame], in one series."""
    images = dicom_images(scan, **tags)
    frames = len(images) // scan.grid.shape[0]
    return [[images[frame, index] for frame in range(frames)] for index in range(scan.grid.shape[0])]


def flat(slices):
    return [image for frames in slices for image in frames]


def tagged(images, **tags):
    """Copies with these attributes. None removes one, and a function gives each image's from its index."""
    copies = [Dataset({tag: copy.copy(element) for tag, element in image.items()}) for image in images]
    for index, image in enumerate(copies):
        image.file_meta = getattr(images[index], "file_meta", None)
        for keyword, value in tags.items():
            if value is None:
                image.pop(keyword, None)
            else:
                setattr(image, keyword, value(index) if callable(value) else value)
    return copies


def as_series(images, number, name="cine_sax", **tags):
    series = {"SeriesInstanceUID": generate_uid(), "SeriesNumber": number, "SeriesDescription": name}
    return tagged(images, **{**series, "SOPInstanceUID": lambda _: generate_uid(), **tags})


def series_each(slices, first=10, **tags):
    return [as_series(frames, first + index, f"cine_b{index + 1}", **tags) for index, frames in enumerate(slices)]


def spoilt(images):
    """With other pixels."""
    return tagged(images, PixelData=lambda index: (images[index].pixel_array[::-1] // 2).tobytes())


def slower(images, factor=1.07):
    return tagged(images, TriggerTime=lambda index: round(images[index].TriggerTime * factor, 2))


def moved(images, rows=0, columns=0, up_mm=0):
    def position(index):
        along_row, down_column = np.reshape(images[index].ImageOrientationPatient, (2, 3)).astype(float)
        row_mm, column_mm = images[index].PixelSpacing
        shift = rows * row_mm * down_column + columns * column_mm * along_row + up_mm * np.cross(along_row, down_column)
        return (np.array(images[index].ImagePositionPatient, float) + shift).round(4).tolist()

    return tagged(images, ImagePositionPatient=position)


def with_private(images, creator, group, offset, vr, value):
    images = copy.deepcopy(images)
    for image in images:
        image.private_block(group, creator, create=True).add_new(offset, vr, value)
    return images


def saved(folder, images, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, len(list(folder.iterdir()))):
        pydicom.dcmwrite(folder / f"IM{number:04d}", image, enforce_file_format=True, **options)
    return folder
