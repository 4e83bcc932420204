"""The fill that needs neither training nor a flag."""

import math

from hpfilter_train.filling.options import FillOptions
from hpfilter_train.io.source import Source
from hpfilter_train.methods.blend.method import Blend
from hpfilter_train.methods.independent import Independent
from hpfilter_train.methods.method import Method

# An image with fewer pixels is better seen as a few stations, each of which learns which others to trust.
FEWEST_PIXELS = 64
# A halo takes at most a quarter of the side of a block with this many cells, within these limits in pixels.
BLOCK_CELLS = 1 << 22
SHORTEST_REACH, LONGEST_REACH = 3, 14


def default_method(options: FillOptions, source: Source) -> Method:
    if options.independent:
        return Independent(Blend(smooth=options.smooth))
    if not source.is_image or len(source) < FEWEST_PIXELS:
        return Blend(smooth=options.smooth)
    block_side = math.isqrt(BLOCK_CELLS // (len(source.timeline.clock) * len(source.channels)))
    return Blend(reach=min(max(block_side // 4, SHORTEST_REACH), LONGEST_REACH), smooth=options.smooth)
