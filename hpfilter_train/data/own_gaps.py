"""Hides observations in the shapes of a file's own gaps, so that what is learned from them holds for those gaps."""

import numpy as np

# Of the observations, in each round.
HIDDEN_SHARE = 0.12
# This part of them goes in made-up gaps of many lengths, so that no depth is left without examples.
MADE_UP_SHARE, LONGEST_MADE_UP = 0.2, 48
# A gap is shortened to this share of the series, since a longer one would leave too little to predict from.
LONGEST_SHARE = 0.15
MOST_COPIES = 200
# Of an image's usable dates, in each round: one in this many is hidden whole, and two get a cloud.
DATE_CYCLE = 6
CLOUD_COVER = (0.1, 0.9)


def like_own_gaps(observed: np.ndarray, rng: np.random.Generator, share: float = HIDDEN_SHARE) -> np.ndarray:
    """Copies of the gaps of `observed [N, T, C]`, moved in time. Gaps that start together move together."""
    steps = observed.shape[1]
    longest = max(1, int(LONGEST_SHARE * steps))
    wanted = share * observed.sum()
    series, channel, start, length = inner_gaps(observed)
    length = np.minimum(length, longest)
    # A few long gaps would use up all cells, and teach less than many shorter ones.
    chance = 1 / np.sqrt(np.maximum(length / LONGEST_MADE_UP, 1))
    per_copy = (length * chance).sum() * observed.mean()
    copies = (1 - MADE_UP_SHARE) * wanted / per_copy if len(start) else 0
    if len(start) and length.max() > LONGEST_MADE_UP and length.sum() <= 2 * wanted:
        # A file with a few long gaps needs examples of those more than it needs its share kept.
        chance, copies = np.ones(len(start)), max(1.0, copies * chance.min())
    hidden = np.zeros(observed.shape, bool)
    for _ in range(min(int(np.ceil(copies)), MOST_COPIES)):
        luck = np.take(rng.random(steps), start)
        chosen = luck < chance * copies / np.ceil(copies)
        shift = rng.integers(steps)
        # If the only copy has hardly moved, it lies on the gaps themselves and hides nothing.
        if copies <= 1 and min(shift, steps - shift) < length.mean() / 2:
            shift += steps // 2
        moved = (start + shift) % steps
        _mark(hidden, series[chosen], channel[chosen], moved[chosen], length[chosen])

    made_up = MADE_UP_SHARE if len(start) else 1
    lengths = np.exp(np.linspace(0, np.log(min(LONGEST_MADE_UP, longest) + 1), 64, endpoint=False)).astype(int)
    count = int(np.ceil(made_up * share * observed.size / lengths.mean()))
    series, start, channel = (rng.integers(size, size=count) for size in observed.shape)
    _mark(hidden, series, channel, start, rng.choice(lengths, count))
    return leaving_enough(hidden, observed)


def like_own_clouds(
    observed: np.ndarray, positions: np.ndarray | None, turn: int, rng: np.random.Generator
) -> np.ndarray:
    """Some dates whole, and on others the clouds of another date. Each `turn` takes other dates."""
    usable, cloudy = _usable_and_cloudy_dates(observed)
    hidden = np.zeros(observed.shape, bool)
    hidden[:, usable[turn % DATE_CYCLE :: DATE_CYCLE]] = True
    for date in np.r_[usable[(turn + 2) % DATE_CYCLE :: DATE_CYCLE], usable[(turn + 4) % DATE_CYCLE :: DATE_CYCLE]]:
        hidden[:, date] = _cloud(observed, positions, cloudy[cloudy != date], rng)
    return leaving_enough(hidden, observed)


def clouds_on(dates: np.ndarray, observed: np.ndarray, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`[N, dates, C]`: a cloud for each of the `dates`, as a rule that of another date."""
    _, cloudy = _usable_and_cloudy_dates(observed)
    clouds = np.zeros((len(observed), len(dates), observed.shape[2]), bool)
    for index, date in enumerate(dates):
        clouds[:, index] = _cloud(observed, positions, cloudy[cloudy != date], rng)
    return clouds


def _usable_and_cloudy_dates(observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    clear_share = observed[observed.any(axis=(1, 2))].mean(axis=0).max(axis=1)
    is_usable = clear_share > CLOUD_COVER[0]
    return np.flatnonzero(is_usable), np.flatnonzero(is_usable & (clear_share < CLOUD_COVER[1]))


def _cloud(
    observed: np.ndarray, positions: np.ndarray | None, others: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    if rng.random() < len(others) / (len(others) + 2):
        return ~observed[:, rng.choice(others)]
    return _made_up_cloud(positions, len(observed), rng)[:, None]


def _made_up_cloud(positions: np.ndarray | None, count: int, rng: np.random.Generator) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    if positions is None:
        thickness = rng.random(count)
    else:
        shape = positions.max(axis=0) + 1
        thickness = gaussian_filter(rng.standard_normal(shape), min(shape.max() / 8, 8))[tuple(positions.T)]
    return thickness < np.quantile(thickness, rng.uniform(0.2, 0.6))


def runs_of(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The series, channel, first step and length of each run of True."""
    edges = np.diff(cells.transpose(0, 2, 1).astype(np.int8), prepend=0, append=0)
    series, channel, start = np.nonzero(edges == 1)
    return series, channel, start, np.nonzero(edges == -1)[2] - start


def inner_gaps(observed: np.ndarray) -> tuple[np.ndarray, ...]:
    """`runs_of` the gaps between observations. What lies beyond a series' ends is no gap to repeat in the middle."""
    series, channel, start, length = runs_of(~observed)
    inner = (start > 0) & (start + length < observed.shape[1])
    return series[inner], channel[inner], start[inner], length[inner]


def enumerate_groups(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each element of groups with these `sizes`: its group, and its place in that."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    return group, np.arange(len(group)) - (sizes.cumsum() - sizes)[group]


def _mark(hidden: np.ndarray, series: np.ndarray, channel: np.ndarray, start: np.ndarray, length: np.ndarray) -> None:
    run, within_run = enumerate_groups(length)
    hidden[series[run], (start[run] + within_run) % hidden.shape[1], channel[run]] = True


def leaving_enough(hidden: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The `hidden` observations, but none of a column that would keep under two."""
    hidden = hidden & observed
    return hidden & ((observed & ~hidden).sum(axis=1, keepdims=True) >= 2)
