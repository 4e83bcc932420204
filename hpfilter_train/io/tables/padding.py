"""How series of unlike lengths are grouped and cut, so that padding stays small."""

import numpy as np

# The cells of a padded group, as a multiple of its real ones.
MOST_PADDING = 4
# Up to this many steps in a group, padding costs less than keeping series from each other.
HARMLESS_PADDING = 100_000
# A sample is one group, so it may have more padding; a small one may have any.
MOST_SAMPLE_PADDING, SMALL_SAMPLE = 8, 1 << 16


def longest_piece(lengths: np.ndarray) -> int:
    """The length to which a sample's series are cut, or all would be padded to that of the longest."""
    longest = min(int(lengths.max()), max(4096, 4 * int(lengths.mean())))
    room = max(SMALL_SAMPLE, MOST_SAMPLE_PADDING * int(lengths.sum()))
    while longest * np.ceil(lengths / longest).sum() > room:
        longest //= 2
    return longest


def merged_while_padding_is_small(powers: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Series join the group of the next longer ones, unless that would make it mostly padding."""
    merged = powers.copy()
    current = powers.max()
    for power in np.unique(powers)[::-1]:
        together = lengths[(merged == current) | (merged == power)]
        if len(together) * together.max() <= max(MOST_PADDING * together.sum(), HARMLESS_PADDING):
            merged[powers == power] = current
        else:
            current = power
    return merged
