"""Which cells are no observations: those that a quality layer rejects, missing-value codes, and invalid ones."""

import math
import operator
import re
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from hpfilter_train.data.rejections import Reason, Rejected
from hpfilter_train.data.sentinels import find_sentinels
from hpfilter_train.errors import InputError, spelled, spelled_together
from hpfilter_train.io.options import (
    ReadOptions,
    as_item,
    is_none,
    is_number,
    listed,
    match_names,
    per_channel,
    shorten,
)
from hpfilter_train.io.ranges import Range, parse_ranges

_QUALITY_WORD = re.compile(r"qa\d*|qc|qf|scl|[fc]f?mask|mask|quality|q?flags?|summaryqa|reliability|ssitc")
_CLOUD_FLAG = re.compile(r"(is ?)?cloud(y|ed| ?mask| shadow)|is ?cloud|clm")
# The cloud masks of Sentinel-2, Landsat, HLS and MODIS, each with the option that applies it.
_CLOUD_MASKS = {
    "scl": ("clear", "4,5,6,7"),
    "qa60": ("bad_bits", "10,11"),
    "qa_pixel": ("bad_bits", "1,3,4"),
    "pixel_qa": ("bad_bits", "3,5"),
    "fmask": ("bad_bits", "1,3"),
    **dict.fromkeys(("pixel_reliability", "summaryqa"), ("clear", "0,1")),
}
_BAND = re.compile(r"(s[rt]_)?b\d+a?|scl|nir")
# What Sentinel-2 and Landsat used to correct their bands.
_BESIDE_BANDS = re.compile(r"aot|wvp|msk_\w+|tci_[rgb]|sr_atmos_opacity|st_(atran|cdist|drad|emis|emsd|trad|urad)")
# A float holds whole numbers exactly up to this many bits.
FLOAT_BITS = 53
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_GRADE = re.compile(r"([<>]=?)\s*(.*)")


def _words(name: Hashable) -> list[str]:
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", str(name))
    return re.findall(r"[^\W_]+", spaced.casefold())


def looks_like_quality(name: Hashable) -> bool:
    """Whether a name is that of a quality or cloud flag.

    >>> [looks_like_quality(name) for name in ("NEE_QC", "FC_SSITC_TEST", "cloudMask", "flow")]
    [True, True, True, False]
    """
    words = _words(name)
    if any(_QUALITY_WORD.fullmatch(word) or _QUALITY_WORD.fullmatch(word.rstrip("0123456789")) for word in words):
        return True
    return _CLOUD_FLAG.fullmatch(" ".join(words)) is not None


def auxiliary_layers(names: Sequence[Hashable]) -> list[Hashable]:
    """Those that only come with a satellite's bands. Without any band, `AOT` is what was measured."""
    has_bands = any(_BAND.fullmatch(str(name).casefold()) for name in names)
    return [name for name in names if has_bands and _BESIDE_BANDS.fullmatch(str(name).casefold())]


def require_cloud_mask_used(unused: Sequence[Hashable], options: ReadOptions) -> None:
    masks = {str(name).casefold(): name for name in unused} if options.quality is None else {}
    for known, (option, value) in _CLOUD_MASKS.items():
        if known in masks:
            remedy = spelled_together(quality=str(masks[known]), **{option: value})
            raise InputError(
                f"{masks[known]!r} is a cloud mask, and without it clouds would count as observations. Add "
                f"{remedy}, or {spelled('quality', 'none')} to go on without it."
            )


def note_unused_quality(names: Sequence[Hashable], options: ReadOptions, notes: list[str]) -> None:
    if options.quality is None and (found := [name for name in names if looks_like_quality(name)]):
        what = "is a quality layer" if len(found) == 1 else "are quality layers"
        notes.append(f"{shorten(found, 5)} {what}, unused without {spelled('quality')}")


def quality_layers(options: ReadOptions, names: Sequence[Hashable]) -> list[Hashable]:
    """Those of the columns or variables that the options name as quality layers."""
    return match_names(options.quality_layers, names, spelled("quality"))


class GapRules:
    """What `missing`, `quality` and `valid` say about each channel. It holds no data, and can be pickled.

    >>> options = ReadOptions(missing="-9999,LE=99", quality="NEE_QC,LE_QC", clear="0,1")
    >>> rules = GapRules(options, ["NEE", "NEE_QC", "LE", "LE_QC"], channels=["NEE", "LE"])
    >>> rules.layers_of("LE"), rules.missing_numbers("LE"), rules.missing_numbers("NEE")
    (['LE_QC'], [-9999.0, 99.0], [-9999.0])
    """

    def __init__(
        self,
        options: ReadOptions,
        names: Sequence[Hashable],
        channels: Sequence[Hashable],
        covariates: Sequence[Hashable] = (),
    ) -> None:
        """`names` are all of the data's columns or variables."""
        self._options = options
        self._layers = _layers_by_channel(options, names, channels)
        self._missing = missing_by_name(options, [*channels, *covariates])
        self._channels = list(channels)
        self._valid = _valid_by_channel(options, channels)
        require_cloud_mask_used([name for name in names if name not in self._missing], options)

    @property
    def layers(self) -> list[Hashable]:
        """The layers that some channel uses."""
        return list(dict.fromkeys(layer for own in self._layers.values() for layer in own))

    @property
    def is_graded(self) -> bool:
        """Whether the layers are compared with limits."""
        return any((grade := _GRADE.fullmatch(item)) and is_number(grade[2]) for item in listed(self._options.clear))

    def layers_of(self, name: Hashable) -> list[Hashable]:
        """A cell is a gap if any of these rejects it. A covariate has none."""
        return self._layers.get(name, [])

    def missing_numbers(self, name: Hashable) -> list[float]:
        items = self._missing[name]
        return [float(item) for item in items if is_number(item) or item.lower().lstrip("+-") == "inf"]

    def remove_missing(self, name: Hashable, values: np.ndarray, stored: np.ndarray) -> None:
        """Set the missing-value codes to NaN, in place. They are compared in the precision that the file `stored`."""
        for number in self.missing_numbers(name):
            with np.errstate(over="ignore"):
                as_stored = stored.dtype.type(number) if stored.dtype.kind == "f" else number
            values[stored == as_stored] = np.nan

    @property
    def valid_range(self) -> np.ndarray | None:
        """`[C, 2]`, infinite where open; None if no channel has one."""
        ranges = [self._valid.get(name, (-math.inf, math.inf)) for name in self._channels]
        return np.array(ranges) if self._valid else None

    def invalid(self, values: np.ndarray) -> Rejected | None:
        """Among the channels' `values [..., C]`; None if no range is given."""
        if not self._valid:
            return None
        outside = [self._is_outside(name, values[..., index]) for index, name in enumerate(self._channels)]
        return Rejected.among(values, np.stack(outside, axis=-1) * Reason.INVALID)

    def _is_outside(self, name: Hashable, values: np.ndarray) -> np.ndarray:
        low, high = self._valid.get(name, (-math.inf, math.inf))
        # A packed or single-precision value comes out a rounding error beyond the limit that it was stored at.
        is_coarse = values.dtype != np.float64 or (values == values.astype(np.float32))
        play = np.where(is_coarse, np.finfo(np.float32).eps, np.finfo(np.float64).eps) * (values != np.round(values))
        margin = play * np.abs(np.nan_to_num(values))
        return (values < low - margin) | (values > high + margin)

    def require_plausible(
        self, columns: Mapping[Hashable, np.ndarray], series: np.ndarray, place: Callable[[int], str]
    ) -> None:
        """Refuse infinities and undeclared missing-value codes, all at once. `place` describes a flat index."""
        found: dict[Hashable, list[float]] = {}
        columns = {
            name: np.where(self._is_outside(name, values), np.nan, values) if name in self._valid else values
            for name, values in columns.items()
        }
        for name, values in columns.items():
            if np.isinf(values).any():
                raise InputError(
                    f"{name!r} is infinite {place(int(np.isinf(values).argmax()))}. Correct it, or treat it as a gap "
                    f"with {also_missing(self._options, 'inf,-inf')}."
                )
            is_real = is_none(self._options.missing) or "none" in map(str.lower, self._missing[name])
            if not is_real and (codes := find_sentinels(values, series)):
                found[name] = codes
        places, items = [], []
        for name, codes in found.items():
            for code in codes:
                text = str(columns[name].dtype.type(code)).removesuffix(".0")
                places.append(f"{name!r} holds {text} {place(int((columns[name] == code).argmax()))}")
                # Another channel may truly hold a 0, a 255 or a -127, but hardly a -9999.
                items.append(f"{as_item(name)}={text}" if -999 < code < 10_000 else text)
        if found:
            real = "none" if self._options.missing is None else ",".join(f"{as_item(name)}=none" for name in found)
            raise InputError(
                f"{shorten(places)}. Such a value, far from the rest, looks like a stand-in for a missing one. Use "
                f"{also_missing(self._options, *dict.fromkeys(items))}, or {also_missing(self._options, real)} if all "
                "are real."
            )

    def rejected(self, layer: Hashable, cells: np.ndarray) -> np.ndarray:
        """`cells` hold numbers, booleans or text. A cell without a class is rejected; one without bits is not."""
        clear = listed(self._options.clear)
        bits = listed(self._options.bad_bits)
        if not clear and not bits:
            if cells.dtype != bool:
                usual = spelled(*_CLOUD_MASKS.get(str(layer).casefold(), ("clear", "0")))
                raise InputError(
                    f"It is not clear which values of {layer} are good. Give its good classes with {spelled('clear')} "
                    f"or its bad bits with {spelled('bad_bits')}, as in {usual}."
                )
            return ~cells
        bad = np.zeros(cells.shape, bool)
        if clear:
            bad |= ~_in_classes(layer, cells, clear)
        if bits:
            bad |= _has_bits(layer, cells, bits)
        return bad


def also_missing(options: ReadOptions, *items: str) -> str:
    """The option `missing` with more items, for a message."""
    return spelled("missing", ",".join([*listed(options.missing), *items]))


def missing_by_name(options: ReadOptions, names: Sequence[Hashable]) -> dict[Hashable, list[str]]:
    """The items of `missing` that hold for each of the `names`."""
    items: dict[Hashable, list[str]] = {name: [] for name in names}
    for wanted, item in per_channel(options.missing):
        for name in names if wanted is None else _among_channels(wanted, names, "missing"):
            items[name].append(item)
    return items


def _valid_by_channel(options: ReadOptions, channels: Sequence[Hashable]) -> dict[Hashable, Range]:
    ranges = [] if is_none(options.valid) else parse_ranges(options.valid, "valid")
    return {
        channel: limits
        for wanted, limits in ranges
        for channel in (channels if wanted is None else _among_channels(wanted, channels, "valid"))
    }


def _among_channels(wanted: str, channels: Sequence[Hashable], option: str) -> list[Hashable]:
    try:
        return match_names([wanted], channels, spelled(option))
    except InputError:
        raise InputError(
            f"{spelled(option)} names {wanted!r}, which is not among the channels: {shorten(channels)}. Correct the "
            f"name, or add it to {spelled('channels')}."
        ) from None


def _layers_by_channel(
    options: ReadOptions, names: Sequence[Hashable], channels: Sequence[Hashable]
) -> dict[Hashable, list[Hashable]]:
    """One layer without a channel serves all of them. Several go each to the channel that it is named after."""
    layers: dict[Hashable, list[Hashable]] = {channel: [] for channel in channels}
    pairs = [] if is_none(options.quality) else per_channel(options.quality)
    for wanted, layer in pairs:
        if wanted is not None:
            for channel in _among_channels(wanted, channels, "quality"):
                layers[channel] += match_names([layer], names, spelled("quality"))
    unpaired = match_names([layer for wanted, layer in pairs if wanted is None], names, spelled("quality"))
    by_words = {tuple(_words(channel)): channel for channel in channels}
    for name in unpaired:
        for channel in channels if len(unpaired) == 1 else [_namesake(name, by_words)]:
            layers[channel].append(name)
    return layers


def _namesake(layer: Hashable, channels: dict[tuple[str, ...], Hashable]) -> Hashable:
    """The channel whose name is the longest start or end of the layer's: NEE for NEE_QC or qc_NEE."""
    words = tuple(_words(layer))
    for length in range(len(words) - 1, 0, -1):
        for part in (words[:length], words[-length:]):
            if part in channels:
                return channels[part]
    raise InputError(
        f"There are several quality layers, and {layer!r} is named after none of the channels "
        f"({shorten(list(channels.values()))}). Pair each with its channel, as in "
        f"{spelled('quality', f'CHANNEL={layer}')}; *={layer} is for all channels."
    )


def _in_classes(layer: Hashable, cells: np.ndarray, classes: list[str]) -> np.ndarray:
    if grades := [grade for item in classes if (grade := _GRADE.fullmatch(item))]:
        others = [item for item in classes if not _GRADE.fullmatch(item)]
        # Text such as <LOD may be a class.
        if all(is_number(grade[2]) for grade in grades):
            return _meets_grades(layer, cells, grades) | (_in_classes(layer, cells, others) if others else False)
    if cells.dtype == bool:
        classes = [{"1": "true", "0": "false"}.get(item, item) for item in classes]
    if cells.dtype.kind in "OUSb":
        texts = np.char.lower(np.char.strip(cells.astype(str)))
        return np.isin(texts, [item.lower() for item in classes])
    if not all(map(is_number, classes)):
        raise InputError(
            f"{layer} holds numbers, but the classes are {shorten(classes)}. Use numbers, as in "
            f"{spelled('clear', '4,5')}, or a limit, as in {spelled('clear', '>0.6')}."
        )
    return np.isin(cells, [float(item) for item in classes])


def _meets_grades(layer: Hashable, cells: np.ndarray, grades: list[re.Match[str]]) -> np.ndarray:
    """All of them, so that two give a range. They are compared in the cells' own precision."""
    if cells.dtype.kind not in "iuf":
        raise InputError(
            f"{layer} holds no numbers, so {grades[0][0]} cannot be tested. Give {spelled('clear')} its good classes."
        )
    number = cells.dtype.type if cells.dtype.kind == "f" else float
    return np.logical_and.reduce([ORDERINGS[grade[1]](cells, number(grade[2])) for grade in grades])


def _has_bits(layer: Hashable, cells: np.ndarray, bits: list[str]) -> np.ndarray:
    width = FLOAT_BITS if cells.dtype.kind == "f" else 8 * cells.itemsize
    if cells.dtype.kind in "OUS" or not all(bit.isdigit() and int(bit) < width for bit in bits):
        raise InputError(
            f"Cannot test the bits {','.join(bits)} of {layer}. It must hold whole numbers, and {spelled('bad_bits')} "
            f"takes positions from 0 to {width - 1}: the value 1024 is bit 10."
        )
    flags = np.nan_to_num(cells).astype(np.int64).view(np.uint64)
    mask = np.uint64(sum(1 << bit for bit in set(map(int, bits))))
    return flags & mask != 0
