"""The fill that needs neither training nor a flag."""

import math
from dataclasses import replace

from hpfilter_train.data.estimate import Context
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.options import shorten
from hpfilter_train.io.source import Source
from hpfilter_train.io.tables.source import TableSource
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.methods.independent import Independent
from hpfilter_train.methods.method import Method
from hpfilter_train.methods.one_sided.method import OneSidedForecast, cohort_size

# An image with fewer pixels is better seen as a few stations, each of which learns which others to trust.
FEWEST_PIXELS = 64
# A halo takes at most a quarter of the side of a block with this many cells, within these limits in pixels.
BLOCK_CELLS = 1 << 22
NARROWEST_HALO, WIDEST_HALO = 3, 14


def default_method(options: FillOptions, source: Source) -> Method:
    blend = requested_blend(options, source)
    return Independent(blend) if options.independent else blend


def requested_blend(options: FillOptions, source: Source) -> Blend:
    # A series that must be filled from itself alone is no pixel of an image.
    blend = Blend() if options.independent else blend_of_source(source)
    max_gap = None if options.max_gap is None else source.timeline.parse_length(options.max_gap, spelled("max_gap"))
    return replace(blend, smooth=options.smooth, max_gap=max_gap, inside=options.inside)


def one_sided_method(options: FillOptions, source: Source) -> Method:
    """A cube's blocks shift as it gains dates, so its series help each other only if they all make one cohort."""
    if source.interpolated_covariates:
        raise InputError(
            f"{shorten(source.interpolated_covariates)} would be interpolated from later dates, which "
            f"{spelled('one_sided')} forbids. Leave it out of {spelled('covariates')}, or give it the channels' dates."
        )
    size = cohort_size(len(source.channels))
    is_alone = options.independent or (not isinstance(source, TableSource) and len(source) > size)
    return OneSidedForecast(Context.SERIES if is_alone else Context(all_series=True, cohort=size), options.fill_absent)


def blend_of_source(source: Source) -> Blend:
    pixels = len(source) if source.is_image else 0
    return blend_for(pixels, len(source.timeline.clock) * len(source.channels))


def blend_for(pixels: int, cells_per_pixel: int) -> Blend:
    """`pixels` is 0 for series that are no image."""
    if pixels < FEWEST_PIXELS:
        return Blend()
    block_side = math.isqrt(BLOCK_CELLS // cells_per_pixel)
    return Blend(halo=min(max(block_side // 4, NARROWEST_HALO), WIDEST_HALO))
