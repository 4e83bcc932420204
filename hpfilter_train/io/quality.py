"""Which cells are not observations: those that a quality layer rejects, and stand-ins for a missing value."""

import re
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from hpfilter_train.data.sentinels import find_sentinel
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, is_none, is_number, listed, match_names, per_channel, shorten

_QUALITY_WORD = re.compile(r"qa\d*|qc|qf|scl|[fc]f?mask|mask|quality|q?flags?|summaryqa|reliability|ssitc")
_CLOUD_FLAG = re.compile(r"(is ?)?cloud(y|ed| ?mask| shadow)|is ?cloud|clm")
# A float holds whole numbers exactly up to this many bits.
FLOAT_BITS = 53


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


def note_unused_quality(names: Sequence[Hashable], options: ReadOptions, notes: list[str]) -> None:
    if options.quality is None and (found := [name for name in names if looks_like_quality(name)]):
        what = "is a quality layer" if len(found) == 1 else "are quality layers"
        notes.append(f"{shorten(found, 5)} {what}, unused without {spelled('quality')}")


def quality_layers(options: ReadOptions, names: Sequence[Hashable]) -> list[Hashable]:
    """Those of the columns or variables that the options name as quality layers."""
    return match_names(options.quality_layers, names, spelled("quality"))


class GapRules:
    """What `missing` and `quality` say about each channel and covariate. It holds no data, and can be pickled.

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

    @property
    def layers(self) -> list[Hashable]:
        """The layers that some channel uses."""
        return list(dict.fromkeys(layer for own in self._layers.values() for layer in own))

    def layers_of(self, name: Hashable) -> list[Hashable]:
        """A cell is a gap if any of these rejects it. A covariate has none."""
        return self._layers.get(name, [])

    def missing_numbers(self, name: Hashable) -> list[float]:
        items = self._missing[name]
        return [float(item) for item in items if is_number(item) or item.lower().lstrip("+-") == "inf"]

    def remove_missing(self, name: Hashable, values: np.ndarray, stored: np.ndarray) -> None:
        """Set the declared stand-ins to NaN, in place. They are compared in the precision that the file `stored`."""
        for number in self.missing_numbers(name):
            with np.errstate(over="ignore"):
                as_stored = stored.dtype.type(number) if stored.dtype.kind == "f" else number
            values[stored == as_stored] = np.nan

    def require_plausible(self, name: Hashable, values: np.ndarray, place: Callable[[int], str]) -> None:
        """Refuse an infinity or an undeclared stand-in. `place` describes a flat index."""
        if not values.size:
            return
        extremes = np.array([np.fmin.reduce(values, None), np.fmax.reduce(values, None)])
        if np.isinf(extremes).any():
            raise InputError(
                f"{name!r} is infinite {place(int(np.isinf(values).argmax()))}. Correct it, or treat it as a gap with "
                f"{also_missing(self._options, 'inf,-inf')}."
            )
        if is_none(self._options.missing) or "none" in map(str.lower, self._missing[name]):
            return
        found = find_sentinel(values, extremes=extremes)
        if found is None:
            return
        index = int(np.isclose(values, found, rtol=1e-6).argmax())
        number = f"{found:.17g}" if abs(found) > 1e15 else f"{found:.10g}"
        # Another channel may truly hold a 99 or a 999, but hardly a -9999.
        declared = f"{name}={number}" if 0 < found < 10_000 else number
        real = "none" if self._options.missing is None else f"{name}=none"
        raise InputError(
            f"{name!r} holds {found:.10g} {place(index)}, which looks like a stand-in for a missing value. Declare it "
            f"with {also_missing(self._options, declared)}, or use {also_missing(self._options, real)} if it is real."
        )

    def rejected(self, layer: Hashable, cells: np.ndarray) -> np.ndarray:
        """`cells` hold numbers, booleans or text. A cell without a class is rejected; one without bits is not."""
        clear = listed(self._options.clear)
        bits = listed(self._options.bad_bits)
        if not clear and not bits:
            if cells.dtype != bool:
                raise InputError(
                    f"It is not clear which values of {layer} are good. Give its good classes with "
                    f"{spelled('clear', '4,5,6,7')} or its bad bits with {spelled('bad_bits', '3,5')}."
                )
            return ~cells
        bad = np.zeros(cells.shape, bool)
        if clear:
            bad |= ~_in_classes(layer, cells, clear)
        if bits:
            bad |= _has_bits(layer, cells, bits)
        return bad


def also_missing(options: ReadOptions, item: str) -> str:
    """The option `missing` with one more item, for a message."""
    return spelled("missing", ",".join([*listed(options.missing), item]))


def missing_by_name(options: ReadOptions, names: Sequence[Hashable]) -> dict[Hashable, list[str]]:
    """The items of `missing` that hold for each of the `names`."""
    items: dict[Hashable, list[str]] = {name: [] for name in names}
    for wanted, item in per_channel(options.missing):
        for name in names if wanted is None else _among_channels(wanted, names, "missing"):
            items[name].append(item)
    return items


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
    if cells.dtype == bool:
        classes = [{"1": "true", "0": "false"}.get(item, item) for item in classes]
    if cells.dtype.kind in "OUSb":
        texts = np.char.lower(np.char.strip(cells.astype(str)))
        return np.isin(texts, [item.lower() for item in classes])
    if not all(map(is_number, classes)):
        raise InputError(
            f"{layer} holds numbers, but the classes are {shorten(classes)}. Use numbers: {spelled('clear', '4,5')}."
        )
    return np.isin(cells, [float(item) for item in classes])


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
