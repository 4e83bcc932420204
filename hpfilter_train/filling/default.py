"""The fill that needs neither training nor a flag."""

import math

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
    if options.independent:
        return Independent(Blend(smooth=options.smooth))
    return blend_of_source(source, options.smooth)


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


def blend_of_source(source: Source, smooth: bool) -> Blend:
    pixels = len(source) if source.is_image else 0
    return blend_for(pixels, len(source.timeline.clock) * len(source.channels), smooth)


def blend_for(pixels: int, cells_per_pixel: int, smooth: bool = False) -> Blend:
    """`pixels` is 0 for series that are no image."""
    if pixels < FEWEST_PIXELS:
        return Blend(smooth=smooth)
    block_side = math.isqrt(BLOCK_CELLS // cells_per_pixel)
    return Blend(halo=min(max(block_side // 4, NARROWEST_HALO), WIDEST_HALO), smooth=smooth)
