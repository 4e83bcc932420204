"""The dates and bands in the names of raster files."""

import os
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, listed
from hpfilter_train.io.tables import dates
from hpfilter_train.io.text import read_text

# A year and its day, as HLS and MODIS write them: 2021060T100031, A2021060, doy2021060000000, 2021_060.
_DAY_OF_YEAR = re.compile(
    r"(?<![^\W_])(?:A|doy)?(?P<year>(?:19|20)\d\d)_?(?P<day>[0-3]\d\d)(?:(?:T|(?<=doy\d{7}))(?P<time>\d{6}))?(?![^\W_])"
)
SENTINEL_2 = re.compile(r"T\d\d[A-Z]{3}_\d{8}T\d{6}_(?P<band>[A-Z][A-Z0-9]{2})(_\d\dm)?$")
_MODIS_BAND = r"[._]+(\d+_?k?m_(\d+_days|monthly)_)?(?P<band>.+?)"
_PRODUCTS = (
    SENTINEL_2,
    re.compile(r"L[COTEM]0\d_\w{2,4}_\d{6}_\d{8}_\d{8}_\d\d(_T1|_T2|_RT)?_(?P<band>.+)"),
    re.compile(r"HLS\.[LS]30\.T\w{5}\.\d{7}T\d{6}\.v\d\.\d\.(?P<band>.+)"),
    re.compile(rf"\.A\d{{7}}\.h\d\dv\d\d\.\d{{3}}\.\d{{13}}{_MODIS_BAND}$"),
    # As NASA's AppEEARS names its layers.
    re.compile(rf"^\w+\.\d{{3}}{_MODIS_BAND}_(doy)?\d{{7}}[\dT]*_aid\d+"),
)
_ANY_DATE = re.compile(r"(A|doy)?(19|20)\d\d([-_.]?\d\d[-_.]?\d\d|_?\d{3})([T_]?\d{6}Z?)?(?!\d)")
# Words that differ from scene to scene of one band: counters, satellites, tiles, orbits and versions.
_SCENE_WORD = re.compile(
    r"\d{5,}|S[123][A-D]?|[LS]30|L[COTEM]?0?[4-9]|M[OY]D\d\d\w*|terra|aqua|(landsat|sentinel)\w*"
    r"|T?\d\d[A-Z]{3}|h\d\dv\d\d|p\d{3}r\d{3}|R\d{3}|N\d{4}|T[12]|RT",
    re.IGNORECASE,
)
# Names that never share a date are still told apart if there are only a few, and each has several files.
MOST_STAGGERED_BANDS = 6
FEWEST_STAGGERED_FILES = 3
# Satellites that give one name to different things: the bands concerned, and what marks each side in a path.
_CLASHES = (
    (r"(^|_)B\d", r"L[CO]0[89]_", r"L[TEM]0[1-7]_", "Landsat 8 and 9 number their bands unlike earlier ones"),
    (r"^B(0[5-9]|1\d)$", r"HLS\.?L30", r"HLS\.?S30", "L30 and S30 number their bands differently from B05 on"),
)
_OF_SENTINEL_2 = re.compile(r"(?<![^\W_])(S2[A-D]_|T\d\d[A-Z]{3}_\d{8}T)(.*\W|.*_)?B(\d\d|8A)")
# From this day on, scenes were processed with baseline 04.00. Earlier ones may have been processed again.
_FIRST_OFFSET = np.datetime64("2022-01-25")


def date_in(label: str) -> str | None:
    """The date that a name is or holds, as text.

    >>> [date_in(name) for name in ("HLS.S30.T33UVP.2021060T100031.v2.0.B04", "ndvi_20210301", "B04")]
    ['2021-03-01T10:00:31', '2021-03-01', None]
    """
    if dates.looks_like_date(label):
        return label
    found = dates.date_inside(label)
    ordinal = _DAY_OF_YEAR.search(label)
    # A calendar date that follows the day of the year tells when the file was made.
    if ordinal is None or dates.date_inside(label[: ordinal.start()]):
        return found
    day = date(int(ordinal["year"]), 1, 1) + timedelta(int(ordinal["day"]) - 1)
    if day.year != int(ordinal["year"]):
        return found
    return day.isoformat() + re.sub(r"(..)(..)(..)", r"T\1:\2:\3", ordinal["time"] or "")


def date_of_file(name: Path) -> str | None:
    """From its own name, or else from the nearest folder's."""
    labels = [name.stem, *reversed(name.parent.parts)]
    return next(filter(None, map(date_in, labels)), None)


def stamps_of(found: Sequence[str | None], what: str, options: ReadOptions, notes: list[str]) -> np.ndarray:
    """The date of each band or file: from the options, or else the one that was `found` in its name."""
    remedy = spelled("dates", "FILE")
    if options.dates is not None:
        found = _given_dates(options, len(found), what)
    elif all(found):
        notes.append(f"dates come from the {what} names")
    else:
        raise InputError(
            f"The {what} names do not all hold a date. List the dates, one for each {what}, with {remedy}."
        )
    stamps = dates.from_text(pa.array(found), "dates", options.date_format, lambda at: f"for {what} {at + 1}", notes)
    return stamps.utc.astype("datetime64[us]")


def bands_of(names: Sequence[Path], stamps: np.ndarray, may_be_staggered: bool) -> list[str]:
    """For each file, the band that its name tells. All are alike if nothing tells the files apart but their dates."""
    for product in _PRODUCTS:
        matches = [match for name in names if (match := product.search(name.stem))]
        if len(matches) == len(names):
            return [match["band"] for match in matches]
    with_numbers = [_own_words(name) for name in names]
    without = [[word for word in words if not word.isdigit()] for words in with_numbers]
    candidates = [_distinctive(words) for words in (without, with_numbers)]
    fitting = [labels for labels in candidates if _are_bands(labels, stamps, may_be_staggered)]
    if fitting:
        # A number is part of the band's name only where it tells more files of one date apart.
        return max(fitting, key=lambda labels: len(set(zip(labels, stamps, strict=True))))
    return [""] * len(names)


def differ_by_name(names: Sequence[Path]) -> bool:
    """Whether more than dates, satellites and tiles tell the names apart."""
    return len({tuple(_own_words(name)) for name in names}) > 1


def require_one_meaning(band: str, names: Sequence[Path]) -> None:
    """`names` are the files of that band."""
    for bands, one_side, other_side, reason in _CLASHES:
        sides = [[name for name in names if re.search(side, str(name))] for side in (one_side, other_side)]
        if re.search(bands, band) and all(sides):
            raise InputError(
                f"{band} is not the same in {sides[0][0].name} and {sides[1][0].name}, since {reason}. Fill them "
                "apart, each with a pattern in quotes such as 'scenes/**/LC0*.TIF'."
            )


def sentinel_offsets(paths: Sequence[Path], stamps: np.ndarray) -> dict[str, bool]:
    """Whether each Sentinel-2 band has the offset: by the baseline in its path, or else by its date."""
    offsets = {}
    for path, stamp in zip(paths, stamps, strict=True):
        if _OF_SENTINEL_2.search(str(path)):
            baseline = re.search(r"_N(0\d{3})_", str(path))
            offsets[str(path)] = baseline[1] >= "0400" if baseline else bool(stamp >= _FIRST_OFFSET)
    return offsets


def require_one_offset(has_offset: Mapping[str, bool]) -> None:
    sides = {bool(has): name for name, has in has_offset.items()}
    if len(sides) > 1:
        raise InputError(
            f"Sentinel-2 scenes from baseline 04.00 (January 2022) on add 1000 to each value, so {sides[True]} does "
            f"not go with {sides[False]}. Fill them apart, or add {spelled('harmonised', True)} if your catalogue has "
            "removed that offset."
        )


def _given_dates(options: ReadOptions, count: int, what: str) -> list[str]:
    remedy = spelled("dates", "FILE")
    given = options.dates
    if isinstance(given, str | Path) and os.path.isfile(given):
        lines = read_text(Path(given), []).splitlines()
        texts = [line.strip().strip('"') for line in lines if line.strip()]
        if len(texts) == count + 1 and not any(map(str.isdigit, texts[0])):
            # The first line is a header.
            texts = texts[1:]
    elif isinstance(given, str | Path) and not str(given)[:1].isdigit():
        raise InputError(f"{given} does not exist. Give a file with a date on each line, as in {remedy}.")
    else:
        texts = listed(given)
    if len(texts) != count:
        raise InputError(f"There are {len(texts)} dates for {count} {what}s. Give one for each with {remedy}.")
    return texts


def _own_words(name: Path) -> list[str]:
    """Those of a file's name, and of folders that are named after no date, that could be a band's."""
    folders = [folder for folder in name.parent.parts if not folder.isdigit() and not date_in(folder)]
    stem = "" if dates.looks_like_date(name.stem) else _ANY_DATE.sub("_", name.stem)
    words = re.findall(r"[^\W_]+", " ".join([*folders, stem]))
    return list(dict.fromkeys(word for word in words if not _SCENE_WORD.fullmatch(word)))


def _distinctive(names: list[list[str]]) -> list[str]:
    """Without the words that all names start or end with, as long as one word is left."""
    for end in (-1, 0):
        while all(len(words) > 1 for words in names) and len({words[end] for words in names}) == 1:
            names = [words[1:] if end == 0 else words[:-1] for words in names]
    return ["_".join(words) or "value" for words in names]


def _are_bands(labels: list[str], stamps: np.ndarray, may_be_staggered: bool) -> bool:
    files = Counter(labels)
    if len(files) == 1 or statistics.median(files.values()) < 2:
        return False
    on_date = defaultdict(set)
    for label, stamp in zip(labels, stamps, strict=True):
        on_date[stamp].add(label)
    if statistics.median(map(len, on_date.values())) > 1:
        return True
    if not may_be_staggered or len(files) > MOST_STAGGERED_BANDS or min(files.values()) < FEWEST_STAGGERED_FILES:
        return False
    # Names that follow one another in time are versions of one series.
    own = [stamps[np.array(labels) == label] for label in files]
    return max(times.min() for times in own) < min(times.max() for times in own)
