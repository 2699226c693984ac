"""Locate, then sample the crop: the network's work on one device at one precision.

All that leaves the device does so by `.cpu()`, a fixed number of times for a scan of any size.
"""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ConformalSegLib.basics.boxes import Box
from ConformalSegLib.basics.progress import Progress, part, unwatched
from ConformalSegLib.basics.starting import keep_freed_memory
from ConformalSegLib.description import Settings
from ConformalSegLib.inference.batching import Batching
from ConformalSegLib.inference.grids import Crop, Grids, padded, resized
from ConformalSegLib.inference.locating import FULL_LOOK, Look, box_around, clean_up, confirms, fade
from ConformalSegLib.inference.preprocessing import neighbours, normalised
from ConformalSegLib.inference.sampling import Sampler, Totals, log_odds, log_probability_of
from ConformalSegLib.networks.base import ConvBlock, Network
from ConformalSegLib.prediction import Prediction
from ConformalSegLib.scan import Scan

T = TypeVar("T")


class Engine:
    def __init__(
        self,
        network: Network,
        settings: Settings,
        classes: int,
        device: torch.device,
        dtype: torch.dtype,
        batching: Batching,
    ) -> None:
        keep_freed_memory()
        network = copy.deepcopy(network).eval()
        for block in [block for block in network.modules() if isinstance(block, ConvBlock)]:
            block.fold()
        self._network = network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._sample = Sampler(self._network, settings, batching)
        self._settings, self._classes, self._batching = settings, classes, batching
        self._device, self._dtype = device, dtype

    @torch.inference_mode()
    def predict(self, scan: Scan, model_sha256: str, progress: Progress) -> Prediction:
        grids = Grids(scan, self._settings, self._classes)
        image = self._image(scan.voxels, grids)

        def attempt(look: Look, progress: Progress) -> tuple[Prediction, bool]:
            located, far_odds = self._locate(image, look, part(progress, 0, 0.25))
            crop = Crop(self._box(located, look, grids), grids, self._device)
            volumes = _Volumes(scan, grids, self._classes - 1, self._device)

            def fill(span: slice) -> None:
                stand_ins = torch.arange(span.start, span.stop, device=self._device) // look.step
                volumes.fill(span.start, resized(far_odds[stand_ins], grids.shape[1:]))

            self._batching.each(fill, len(image), math.prod(grids.shape[1:]), part(progress, 0.25, 0.3))
            totals = self._refine(volumes, image, crop, part(progress, 0.3, 1))
            prediction = self._prediction(scan, grids, volumes, totals, model_sha256)
            found = grids.layout.apply(prediction.classes)
            return prediction, confirms(found, located, crop.window, grids.spacing_mm, self._settings)

        return self._first_confirmed(attempt, progress)

    @torch.inference_mode()
    def track(self, scan: Scan, progress: Progress) -> np.ndarray:
        """All frames share the first one's layout and one crop, which keeps the curve smooth."""
        grids, frames = Grids(scan.frame(0), self._settings, self._classes), len(scan.voxels)
        extremes = [self._image(scan.voxels[index], grids) for index in (0, frames // 2)]

        def attempt(look: Look, progress: Progress) -> tuple[np.ndarray, bool]:
            located = np.logical_or(*(self._locate(image, look, unwatched)[0] for image in extremes))
            _, rows, columns = self._box(located, look, grids)
            crop = Crop((slice(0, grids.shape[0]), rows, columns), grids, self._device)

            def cropped(span: slice) -> Tensor:
                return torch.stack([self._cropped(self._image(voxels, grids), crop) for voxels in scan.voxels[span]])

            def classified(log_probability: Tensor) -> tuple[Tensor, Tensor]:
                return _likeliest(crop.restored(log_probability)), log_probability.sum()

            crops = torch.cat(self._batching.each(cropped, frames, math.prod(grids.shape), part(progress, 0, 0.15)))
            slices = torch.arange(grids.shape[0], device=self._device)
            likeliest, checksums = zip(*self._passes(crops, slices, classified, part(progress, 0.15, 1)), strict=True)
            _require_finite(torch.stack(checksums).cpu().numpy())
            tracked = np.zeros(scan.voxels.shape, np.uint8)
            for frame, classes in zip(tracked, np.split(torch.cat(likeliest).cpu().numpy(), frames), strict=True):
                clean_up(classes, self._settings)
                grids.layout.apply(frame)[crop.window] = classes
            found = grids.layout.apply(tracked.max(0))
            return tracked, confirms(found, located, crop.window, grids.spacing_mm, self._settings)

        return self._first_confirmed(attempt, progress)

    def _first_confirmed(self, attempt: Callable[[Look, Progress], tuple[T, bool]], progress: Progress) -> T:
        """A glance can miss what is small or unusual. Then the full look decides, as if alone."""
        glance = Look(self._settings.locating_zoom, self._settings.locating_step)
        if glance == FULL_LOOK:
            return attempt(FULL_LOOK, progress)[0]
        answer, confirmed = attempt(glance, part(progress, 0, 0.8))
        if confirmed:
            progress(1)
            return answer
        del answer  # it can be gigabytes
        return attempt(FULL_LOOK, part(progress, 0.8, 1))[0]

    def _image(self, voxels: np.ndarray, grids: Grids) -> Tensor:
        """The slices at the model's grey scale and pixel size."""
        return resized(normalised(voxels, grids.layout, self._settings.scaling, self._device), grids.size)

    def _cropped(self, image: Tensor, crop: Crop) -> Tensor:
        return padded(image[:, crop.box[1], crop.box[2]], self._network.stride).to(self._dtype).contiguous()

    def _box(self, located: np.ndarray, look: Look, grids: Grids) -> Box:
        return box_around(located, look, grids.shape[0], self._settings, self._network.stride)

    def _passes(self, stacks: Tensor, slices: Tensor, then: Callable[[Tensor], T], progress: Progress) -> list[T]:
        """One pass without dropout over these slices of each of the stacks [stack, slice, y, x].

        Gives what `then` makes of each batch's log-probabilities.
        """
        planes, depth = stacks.flatten(0, 1), stacks.shape[1]
        firsts = torch.arange(0, len(planes), depth, device=self._device).view(-1, 1, 1)
        inputs = (firsts + neighbours(slices, 0, depth - 1)).flatten(0, 1)

        def one_pass(span: slice) -> T:
            batch = planes[self._batching.filled(inputs[span])].contiguous(memory_format=torch.channels_last)
            return then(log_probability_of(self._network.decode(self._network.encode(batch))[: span.stop - span.start]))

        return self._batching.each(one_pass, len(inputs), planes[0].numel(), progress)

    def _locate(self, image: Tensor, look: Look, progress: Progress) -> tuple[np.ndarray, Tensor]:
        """For the look's slices, the mask of the structures at the model's pixel size, and the look's own log-odds."""
        height, width = (max(round(length / look.zoom), 1) for length in image.shape[1:])
        seen = padded(resized(image, (height, width)), self._network.stride).to(self._dtype)

        def mask_and_odds(log_probability: Tensor) -> tuple[Tensor, Tensor]:
            log_probability = log_probability[..., :height, :width]
            return resized(log_probability[:, 0], image.shape[1:]) < math.log(0.5), log_odds(log_probability)

        slices = torch.from_numpy(look.slices(len(image))).to(self._device)
        masks, odds = zip(*self._passes(seen[None], slices, mask_and_odds, progress), strict=True)
        located = torch.cat(masks).cpu().numpy()
        clean_up(located, self._settings)
        return located, torch.cat(odds)

    def _refine(self, volumes: "_Volumes", image: Tensor, crop: Crop, progress: Progress) -> list[Totals]:
        """Put the samples' answer in the crop's window."""
        planes, slices = self._cropped(image, crop), crop.box[0]
        inputs = neighbours(torch.arange(slices.start, slices.stop, device=self._device), 0, len(planes) - 1)

        def sample(span: slice) -> Totals:
            samples = self._sample(planes[inputs[span]])
            corner = slices.start + span.start, crop.window[1].start, crop.window[2].start
            uncertainty = crop.restored(samples.variance.mean(1, keepdim=True))
            volumes.refine(corner, crop.restored(samples.log_probability), uncertainty)
            return samples.totals

        return self._batching.each(sample, len(inputs), planes[0].numel(), progress)

    def _prediction(
        self, scan: Scan, grids: Grids, volumes: "_Volumes", totals: Sequence[Totals], model_sha256: str
    ) -> Prediction:
        sums = [torch.stack(parts).sum(0) for parts in zip(*(vars(each).values() for each in totals), strict=True)]
        sums.append(volumes.scores.sum().view(1))  # it is finite only if every score is
        packed, ends = torch.cat(sums).cpu().numpy().astype(float), np.cumsum([len(each) for each in sums])
        _require_finite(packed)
        variance, votes, shared_votes, features, foreground, _ = np.split(packed, ends[:-1])
        pair_dice = shared_votes[votes > 0] / votes[votes > 0] / (self._settings.samples - 1)

        scores, classes = volumes.scores.cpu().numpy(), volumes.classes[0].cpu().numpy()
        clean_up(grids.layout.apply(classes), self._settings)
        if self._settings.fade_per_mm:
            loss = fade(grids.layout.apply(classes), grids.spacing_mm[1:], self._settings)
            for each in scores:
                grids.layout.apply(each)[:] -= loss
        pixel_ml = scan.grid.voxel_ml * math.prod(grids.shape[1:]) / math.prod(grids.size)
        return Prediction(
            scan.grid,
            classes,
            scores,
            uncertainty=volumes.uncertainty[0].cpu().numpy(),
            variance_ml=variance * pixel_ml,
            agreement=float(pair_dice.mean()) if len(pair_dice) else 0.0,
            appearance=features / (foreground + 1e-6),
            model_sha256=model_sha256,
        )


class _Volumes:
    """A prediction's arrays [volume, k, j, i] while they are on the device."""

    def __init__(self, scan: Scan, grids: Grids, structures: int, device: torch.device) -> None:
        self.scores = torch.empty(structures, *scan.grid.shape, device=device)
        self.classes = torch.empty(1, *scan.grid.shape, dtype=torch.uint8, device=device)
        self.uncertainty = torch.zeros(1, *scan.grid.shape, device=device)
        self._paint = grids.paint

    def fill(self, first_slice: int, odds: Tensor) -> None:
        """Whole slices, from the locating pass. At most one structure has odds above even."""
        marks = ((each > 0).byte() * number for number, each in enumerate(odds.split(1, 1), 1))
        self._paint(self.scores, (first_slice, 0, 0), odds)
        self._paint(self.classes, (first_slice, 0, 0), functools.reduce(torch.maximum, marks))

    def refine(self, corner: tuple[int, int, int], log_probability: Tensor, uncertainty: Tensor) -> None:
        self._paint(self.scores, corner, log_odds(log_probability))
        self._paint(self.classes, corner, _likeliest(log_probability)[:, None])
        self._paint(self.uncertainty, corner, uncertainty)


def _likeliest(log_probability: Tensor) -> Tensor:
    return log_probability.max(1).indices.byte()


def _require_finite(sums: np.ndarray) -> None:
    if not np.isfinite(sums).all():
        raise FloatingPointError("the network gave NaN or infinite scores")
