"""Pixels as an image. Nothing here looks further than `radius`, so a block with that halo gives the same result."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import ndimage

# The widths in pixels of the kernels that spread a residual, from the widest; and how much a clear neighbourhood must
# weigh in each before it counts half.
WIDTHS, HALFWAY_WEIGHTS = (8.0, 2.5, 0.9), (0.03, 0.05, 0.05)
KERNEL_EXTENT = 3  # in widths
TILE = 32  # pixels that are blurred by one matrix product
# A pixel's range is what the pixels this close have ever shown.
RANGE_RADIUS = 4


@dataclass(frozen=True)
class Image:
    positions: np.ndarray  # [N, 2]
    radius: int

    @cached_property
    def shape(self) -> tuple[int, int]:
        height, width = self.positions.max(axis=0) + 1
        return height, width

    @cached_property
    def _index(self) -> np.ndarray | slice:
        index = np.ravel_multi_index(tuple(self.positions.T), self.shape)
        return slice(None) if np.array_equal(index, np.arange(np.prod(self.shape))) else index

    def laid_out(self, cells: np.ndarray, empty: float) -> np.ndarray:
        """From `[..., N]` to `[..., H, W]`."""
        image = np.full((*cells.shape[:-1], np.prod(self.shape)), empty, cells.dtype)
        image[..., self._index] = cells
        return image.reshape(*cells.shape[:-1], *self.shape)

    def gathered(self, image: np.ndarray) -> np.ndarray:
        return image.reshape(*image.shape[:-2], np.prod(self.shape))[..., self._index]

    def spread(self, residuals: np.ndarray) -> Iterator[np.ndarray]:
        """`residuals [..., N]` carried under the clouds, ever more locally. Far from clear pixels they fade to 0.

        Each result is refined in place into the next.
        """
        # Where all is clear there is nothing to fill, and where nothing is, nothing to spread.
        missing = np.isnan(residuals)
        partly_clear = list(zip(*np.nonzero(missing.any(axis=-1) & ~missing.all(axis=-1)), strict=True))
        estimate = np.zeros_like(residuals)
        for width, halfway in zip(WIDTHS, HALFWAY_WEIGHTS, strict=True):
            for scene in partly_clear:
                known = self.laid_out(np.where(missing[scene], 0, residuals[scene]), 0)
                clear = self.laid_out((~missing[scene]).astype(np.float32), 0)
                total, weight = self.gathered(self._blurred(np.stack([known, clear]), width))
                estimate[scene] = (total + halfway * estimate[scene]) / (weight + halfway)
            yield estimate

    def _blurred(self, image: np.ndarray, width: float) -> np.ndarray:
        extent = min(self.radius, round(KERNEL_EXTENT * width))
        matrix = _blurring_matrix(width, extent)
        # Along each axis in turn. Tile by tile, matrix products take a third of the time of a convolution.
        for _ in range(2):
            size = image.shape[-1]
            turned = np.empty((*image.shape[:-2], size, image.shape[-2]), image.dtype)
            for start in range(0, size, TILE):
                first, count = max(start - extent, 0), min(TILE, size - start)
                source = image[..., first : start + count + extent]
                band = matrix[first - start + extent :][: source.shape[-1], :count]
                np.matmul(band.T, source.swapaxes(-1, -2), out=turned[..., start : start + count, :])
            image = turned
        return image

    def distance_to(self, cells: np.ndarray) -> np.ndarray:
        """To the nearest of `cells [..., N]` that is True: in pixels, and at most `radius + 1`."""
        reached = self.laid_out(cells, False)
        distance = np.zeros(reached.shape, np.uint8)
        for ring in range(self.radius + 1):
            distance += ~reached
            # Growing by a cross and by a square in turn makes nearly a circle.
            grown = reached.copy()
            grown[..., 1:, :] |= reached[..., :-1, :]
            grown[..., :-1, :] |= reached[..., 1:, :]
            source = grown.copy() if ring % 2 else reached
            grown[..., 1:] |= source[..., :-1]
            grown[..., :-1] |= source[..., 1:]
            reached = grown
        return self.gathered(distance)

    def highest_nearby(self, highest: np.ndarray) -> np.ndarray:
        """For `highest [C, N]`, which is NaN in an empty pixel."""
        size = 2 * min(self.radius, RANGE_RADIUS) + 1
        image = self.laid_out(np.where(np.isnan(highest), -np.inf, highest), -np.inf)
        return self.gathered(ndimage.maximum_filter(image, (1, size, size), mode="nearest"))


@cache
def _blurring_matrix(width: float, extent: int) -> np.ndarray:
    """`[TILE + 2 extent, TILE]`, with a Gaussian kernel in each column."""
    offsets = np.arange(-extent, TILE + extent)[:, None] - np.arange(TILE)
    # Down to 0 at its edge, so that no line shows where a clear pixel comes under it.
    kernels = np.maximum(np.exp(-0.5 * (offsets / width) ** 2) - np.exp(-0.5 * ((extent + 1) / width) ** 2), 0)
    return (kernels * (np.abs(offsets) <= extent) / kernels.sum(axis=0)).astype(np.float32)
