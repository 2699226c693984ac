"""Locate, then sample the crop: the network's work on one device at one precision."""

import copy
import math
from collections.abc import Iterator

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from ConformalSegLib.basics.progress import Progress, part
from ConformalSegLib.description import Settings
from ConformalSegLib.errors import InputError
from ConformalSegLib.inference.preprocessing import normalised, spacing_mm, with_neighbours
from ConformalSegLib.inference.sampling import Sampler, log_odds
from ConformalSegLib.networks.base import ConvBlock, Network
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import MAX_VOLUME_VOXELS, Scan

MAX_SIDE_PIXELS = 1024
MAX_SCORES = 4 * MAX_VOLUME_VOXELS  # voxels times classes; half of it on the network's grid

Box = tuple[slice, slice, slice]


class Engine:
    def __init__(
        self, network: Network, settings: Settings, classes: int, device: torch.device, dtype: torch.dtype, pixels: int
    ) -> None:
        """`pixels` is how many go through the network at once."""
        network = copy.deepcopy(network).eval()
        for block in [block for block in network.modules() if isinstance(block, ConvBlock)]:
            block.fold()
        self._network = network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._sample = Sampler(self._network, settings)
        self._settings, self._classes, self._device, self._dtype, self._pixels = (
            settings,
            classes,
            device,
            dtype,
            pixels,
        )

    @torch.inference_mode()
    def predict(self, scan: Scan, model_sha256: str, progress: Progress) -> Prediction:
        image, size = self._resampled(scan)
        log_probability = self._one_pass(image, part(progress, 0, 0.35))
        box = self._box(self._located(log_probability))

        crop = image[:, box[1], box[2]]
        variance = torch.zeros_like(log_probability[box[0], 0, box[1], box[2]])
        summed_variance = torch.zeros(self._classes, device=self._device)
        appearance, pairs = _Appearance(), torch.zeros(2, self._classes, device=self._device)
        for slices in self._batches(box[0], crop[0].numel(), part(progress, 0.35, 0.9)):
            samples = self._sample(with_neighbours(crop, slices))
            log_probability[slices[0] : slices[-1] + 1, :, box[1], box[2]] = _finite(samples.log_probability)
            variance[slices - box[0].start] = samples.variance.mean(1)
            summed_variance += samples.variance.sum((0, 2, 3))
            appearance.add(samples.features[:2], 1 - samples.log_probability[:, :1].exp())
            pairs += torch.stack([samples.votes * (samples.votes - 1), samples.votes]).sum((1, 3, 4))
        shared, marked = pairs[:, 1:].cpu().numpy().astype(float)
        pair_dice = shared[marked > 0] / marked[marked > 0] / (self._settings.samples - 1)

        layout, shape = scan.layout, scan.layout.apply(scan.voxels).shape
        scores = np.empty((self._classes - 1, *scan.grid.shape), np.float32)
        classes, uncertainty = np.empty(scan.grid.shape, np.uint8), np.zeros(scan.grid.shape, np.float32)
        for slices in self._batches(slice(0, shape[0]), shape[1] * shape[2], part(progress, 0.9, 1)):
            rows = slice(int(slices[0]), int(slices[-1]) + 1)
            odds, likeliest = log_odds(_restored(log_probability[rows], size, shape))
            layout.apply(classes)[rows] = likeliest.byte().cpu().numpy()
            for target, values in zip(scores, odds.cpu().unbind(1)[1:], strict=True):
                layout.apply(target)[rows] = values.numpy()
        del log_probability
        canvas = torch.zeros(1, 1, *image.shape[1:], device=self._device)
        for index, plane in enumerate(variance, box[0].start):
            canvas[0, 0, box[1], box[2]] = plane
            layout.apply(uncertainty)[index] = _restored(canvas, size, shape)[0, 0].cpu().numpy()
        layout.apply(classes)[:] = self._cleaned(layout.apply(classes))
        fade = self._fade(layout.apply(classes).max(0) > 0, spacing_mm(scan)[1:])
        for target in scores:
            layout.apply(target)[:] -= fade

        pixel_ml = scan.grid.voxel_ml * shape[1] * shape[2] / math.prod(size)
        variance_ml = summed_variance[1:].cpu().numpy().astype(float) * pixel_ml
        agreement = float(pair_dice.mean()) if len(pair_dice) else 0.0
        return Prediction(
            scan.grid, classes, scores, uncertainty, variance_ml, agreement, appearance.vector(), model_sha256
        )

    @torch.inference_mode()
    def track(self, scan: Scan, progress: Progress) -> np.ndarray:
        """All frames share the first one's layout and one crop, which keeps the curve smooth."""
        first, count = scan.frame(0), len(scan.voxels)
        layout, shape = first.layout, first.layout.apply(first.voxels).shape
        image, size = self._resampled(first)
        halfway = self._resampled(scan.frame(count // 2), like=first)[0]
        located = [self._located(self._one_pass(frame, part(progress, 0, 0.2))) for frame in (image, halfway)]
        _, rows, columns = self._box(located[0] | located[1])

        tracked = np.empty(scan.voxels.shape, np.uint8)
        canvas = torch.zeros(len(image), self._classes, *image.shape[1:], device=self._device)
        canvas[:, 0] = 1
        for index in range(count):
            crop = self._resampled(scan.frame(index), like=first)[0][:, rows, columns]
            canvas[:, :, rows, columns] = self._one_pass(
                crop, part(progress, *(0.2 + 0.8 * np.array([index, index + 1]) / count))
            )
            classes = _restored(canvas, size, shape).max(1).indices.byte().cpu().numpy()
            layout.apply(tracked[index])[:] = self._cleaned(classes)
        return tracked

    def _resampled(self, scan: Scan, like: Scan | None = None) -> tuple[Tensor, tuple[int, int]]:
        """The slices at the model's pixel size, padded for the network; and their size before padding."""
        like = like or scan
        shape = like.layout.apply(scan.voxels).shape
        height, width = (
            max(round(n * mm / self._settings.pixel_mm), 1)
            for n, mm in zip(shape[1:], spacing_mm(like)[1:], strict=True)
        )
        if max(height, width) > MAX_SIDE_PIXELS:
            raise InputError(
                f"{scan.source} ({scan.grid}) is wider than this model's limit of "
                f"{MAX_SIDE_PIXELS * self._settings.pixel_mm:.0f} mm. Check its spacing, or crop it."
            )
        if max(scan.voxels.size, 2 * shape[0] * height * width) * self._classes > MAX_SCORES:
            raise InputError(f"{scan.source} ({scan.grid}) is above the size limit for this model. Crop it.")
        image = normalised(scan.voxels, like.layout, self._settings.scaling).to(self._device)
        image = functional.interpolate(image[None], (height, width), mode="bilinear")[0]
        stride = self._network.stride
        return functional.pad(image, (0, -width % stride, 0, -height % stride)).to(self._dtype), (height, width)

    def _batches(self, span: slice, pixels_each: int, progress: Progress) -> Iterator[Tensor]:
        count = span.stop - span.start
        batches = torch.arange(span.start, span.stop).tensor_split(
            min(math.ceil(count * pixels_each / self._pixels), count)
        )
        for done, batch in enumerate(batches, 1):
            yield batch
            progress(done / len(batches))

    def _one_pass(self, image: Tensor, progress: Progress) -> Tensor:
        """Log-probabilities without dropout."""
        result = torch.empty(len(image), self._classes, *image.shape[1:], device=self._device)
        for slices in self._batches(slice(0, len(image)), image[0].numel(), progress):
            logits = self._network(with_neighbours(image, slices).contiguous(memory_format=torch.channels_last))[0]
            result[slices[0] : slices[-1] + 1] = _finite(logits.float().contiguous().log_softmax(1))
        return result

    def _located(self, log_probability: Tensor) -> np.ndarray:
        return self._cleaned((log_probability[:, 0] < math.log(0.5)).cpu().numpy())

    def _cleaned(self, classes: np.ndarray) -> np.ndarray:
        if not self._settings.one_component:
            return classes
        components, count = ndimage.label(classes)
        return classes * (components == np.bincount(components[components > 0]).argmax()) if count > 1 else classes

    def _fade(self, outline: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray | float:
        """An upper mask's threshold can be so low that, without this, specks in other organs pass it."""
        if not (self._settings.fade_per_mm and outline.any()):
            return 0.0
        beyond_mm = ndimage.distance_transform_edt(~outline, pixel_mm) - self._settings.fade_beyond_mm
        return (self._settings.fade_per_mm * beyond_mm.clip(0)).astype(np.float32)

    def _box(self, located: np.ndarray) -> Box:
        """Around what was located, on the network's own lattice: a border that moves shifts no pixel's phase."""
        if not located.any():
            located = np.zeros_like(located)
            located[tuple(n // 2 for n in located.shape)] = True
        margin, stride = math.ceil(self._settings.margin_mm / self._settings.pixel_mm), self._network.stride

        def span(axis: int, margin: int, step: int) -> slice:
            hit = np.flatnonzero(located.any(tuple({0, 1, 2} - {axis})))
            start, stop = (hit[0] - margin) // step * step, math.ceil((hit[-1] + 1 + margin) / step) * step
            return slice(max(int(start), 0), min(stop, located.shape[axis]))

        return span(0, 1, 1), span(1, margin, stride), span(2, margin, stride)


class _Appearance:
    """The mean of each encoder channel over the structures. Fine levels see contrast; coarse ones, anatomy."""

    def __init__(self) -> None:
        self._sums: list[Tensor] = []
        self._weight = 1e-6

    def add(self, features: list[Tensor], foreground: Tensor) -> None:
        pooled = ((level, functional.interpolate(foreground, level.shape[2:], mode="area")) for level in features)
        self._sums.append(torch.cat([(level * weight).mean((2, 3)).sum(0) for level, weight in pooled]))
        self._weight += float(foreground.mean((1, 2, 3)).sum())

    def vector(self) -> np.ndarray:
        return torch.stack(self._sums).sum(0).cpu().numpy().astype(float) / self._weight


def _restored(values: Tensor, size: tuple[int, int], shape: tuple[int, ...]) -> Tensor:
    """From the network's padded grid to the scan's."""
    return functional.interpolate(values[..., : size[0], : size[1]], shape[1:], mode="bilinear")


def _finite(values: Tensor) -> Tensor:
    if not values.sum().isfinite():
        raise FloatingPointError("the network gave NaN or infinite scores")
    return values
