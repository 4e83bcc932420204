"""Which cells are not observations: those that a quality layer rejects, and stand-ins for a missing value."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hpfilter_train.data.sentinels import find_sentinel
from hpfilter_train.errors import InputError, spelled
from hpfilter_train.io.options import ReadOptions, is_none, is_number, listed

_QUALITY = re.compile(r"(^|[^a-z])(qa\d*|qc|scl|fmask|quality|flag|mask|summaryqa|reliability)($|[^a-z])", re.I)


def looks_like_quality(name: Any) -> bool:
    return _QUALITY.search(str(name)) is not None


def note_unused_quality(names: Sequence[Any], options: ReadOptions, notes: list[str]) -> None:
    if options.quality is None and (found := [name for name in names if looks_like_quality(name)]):
        notes.append(f"{found[0]} is a quality layer, unused without --quality")


def rejected(layer: np.ndarray, options: ReadOptions) -> np.ndarray:
    """`layer` holds numbers, booleans or text. A cell without a class is rejected; one without bits is not."""
    clear, bits, text = listed(options.clear), listed(options.bad_bits), layer.dtype.kind in "OUS"
    if not clear and not bits:
        if layer.dtype != bool:
            raise InputError(
                f"It is not clear which values of {options.quality} are good. Give its good classes with --clear "
                "4,5,6,7 or its bad bits with --bad-bits 3,5."
            )
        return ~layer
    bad = np.zeros(layer.shape, bool)
    if clear and (text or layer.dtype == bool):
        spelled = [{"1": "true", "0": "false"}.get(item, item) if not text else item for item in clear]
        bad |= ~np.isin(np.char.lower(np.char.strip(layer.astype(str))), [item.lower() for item in spelled])
    elif clear:
        if not all(map(is_number, clear)):
            raise InputError(f"{options.quality} holds numbers, but the classes are {clear}. Use numbers: --clear 4,5.")
        bad |= ~np.isin(layer, [float(item) for item in clear])
    if bits:
        width = 53 if layer.dtype.kind == "f" else 8 * layer.itemsize
        if text or not all(bit.isdigit() and int(bit) < width for bit in bits):
            raise InputError(
                f"Cannot test the bits {','.join(bits)} of {options.quality}. It must hold whole numbers, and "
                f"--bad-bits takes positions from 0 to {width - 1}: the value 1024 is bit 10."
            )
        flags = np.nan_to_num(layer).astype(np.int64).view(np.uint64)
        bad |= flags & np.uint64(sum(1 << int(bit) for bit in set(bits))) != 0
    return bad


def remove_missing(values: np.ndarray, stored: np.ndarray, options: ReadOptions) -> None:
    """Set the declared stand-ins to NaN, in place. They are compared in the precision that the file `stored`."""
    for number in options.missing_numbers:
        with np.errstate(over="ignore"):
            values[stored == (stored.dtype.type(number) if stored.dtype.kind == "f" else number)] = np.nan


def require_plausible(name: Any, values: np.ndarray, options: ReadOptions, place: Callable[[int], str]) -> None:
    """Refuse an infinity or an undeclared stand-in. `place` describes a flat index."""
    if not values.size:
        return
    extremes = np.array([np.fmin.reduce(values, None), np.fmax.reduce(values, None)])
    if np.isinf(extremes).any():
        index = int(np.isinf(values).argmax())
        raise InputError(
            f"{name!r} is infinite {place(index)}. Correct it, or treat it as a gap with "
            f"{spelled('missing', 'inf,-inf')}."
        )
    if not is_none(options.missing) and (found := find_sentinel(values, extremes=extremes)) is not None:
        index = int(np.isclose(values, found, rtol=1e-6).argmax())
        declared = ",".join([*listed(options.missing), f"{found:.17g}" if abs(found) > 1e15 else f"{found:.10g}"])
        raise InputError(
            f"{name!r} holds {found:.10g} {place(index)}, which looks like a stand-in for a missing value. Declare it "
            f"with {spelled('missing', declared)}, or add {spelled('missing', 'none')} if it is real."
        )
