"""Pixels together with their neighbours: blocks widened by a halo, and a sample made of patches."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from hpfilter_train.data.series import Series
from hpfilter_train.io.cubes.cube import Cube, concatenated
from hpfilter_train.io.cubes.lazy_cells import window_shape

SAMPLED_CELLS = 6_000_000
# Many patches show more of the image, and wide ones more of a pixel's surroundings.
PATCHES, NARROWEST_PATCH = 25, 12


@dataclass(frozen=True)
class Span:
    """A block's place along one axis of the image."""

    outer: slice  # of the image, with the halo
    inner: slice  # of the widened block, without the halo


def spans(sizes: tuple[int, ...], halo: int) -> list[Span]:
    """For each of the consecutive blocks that have these `sizes`."""
    found = []
    for size, stop in zip(sizes, accumulate(sizes), strict=True):
        start = stop - size
        outer = slice(max(start - halo, 0), min(stop + halo, sum(sizes)))
        found.append(Span(outer, slice(start - outer.start, stop - outer.start)))
    return found


def pixel_positions(shape: tuple[int, ...]) -> np.ndarray | None:
    """`[N, 2]`, in the order in which a block of that shape is flattened; None if it is no image."""
    return np.indices(shape).reshape(2, -1).T if len(shape) == 2 else None


def sample_patches(cube: Cube, halo: int) -> Series:
    """The whole image, or patches from all over it. The choice depends on its size alone, not on how it is stored.

    The patches get positions side by side, too far apart to see each other.
    """
    height, width = cube.space.values()
    pixels = _sampled_pixels(cube)
    windows = _windows(height, width, pixels)
    patches: list[Series] = []
    left = 0
    for window, series in zip(windows, cube.read_windows(windows), strict=True):
        shape = window_shape(window)
        if series.observed.any() and sum(map(len, patches)) < pixels:
            patches.append(replace(series, positions=pixel_positions(shape) + np.array([0, left])))
            left += shape[1] + halo
    if not patches:
        # The observations lie between the patches, so single pixels have to do.
        single = cube.sample(pixels)
        return replace(single, positions=np.c_[np.zeros(len(single), int), (halo + 1) * np.arange(len(single))])
    return concatenated(patches)


def middle_patch(cube: Cube) -> Series:
    """As much of the image around its centre as a sample may hold."""
    height, width = cube.space.values()
    pixels = _sampled_pixels(cube)
    tall = min(height, max(math.isqrt(pixels), pixels // width))
    wide = min(width, pixels // tall)
    top = (height - tall) // 2
    left = (width - wide) // 2
    [series] = cube.read_windows([(slice(top, top + tall), slice(left, left + wide))], marked=True)
    return replace(series, positions=pixel_positions((tall, wide)))


def _sampled_pixels(cube: Cube) -> int:
    return max(1, SAMPLED_CELLS // (len(cube.stamps) * len(cube.channels)))


def _windows(height: int, width: int, pixels: int) -> list[tuple[slice, slice]]:
    """Windows that hold about twice `pixels`, since some may be empty, in a fixed random order."""
    if height * width <= pixels:
        return [(slice(0, height), slice(0, width))]
    side = max(math.isqrt(pixels // PATCHES), min(NARROWEST_PATCH, math.isqrt(pixels)))
    tall = min(height, side)
    wide = min(width, side * side // tall)
    down, across = height // tall, width // wide
    count = min(down * across, 2 * math.ceil(pixels / (tall * wide)))
    chosen = np.random.default_rng(0).choice(down * across, count, replace=False)
    corners = zip(chosen // across * tall, chosen % across * wide, strict=True)
    return [(slice(top, top + tall), slice(left, left + wide)) for top, left in corners]
