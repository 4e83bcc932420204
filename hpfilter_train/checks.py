"""Checks of single settings, with errors that name the setting."""

from collections.abc import Collection

from hpfilter_train.errors import InputError


def require_fraction(key: str, value: object, *, zero: bool = False) -> None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        high_enough = value >= 0 if zero else value > 0
        if high_enough and value < 1:
            return
    lower = "at least 0" if zero else "above 0"
    raise InputError(f"{key} is {value!r}, but it is a fraction. Set it {lower} and below 1.")


def require_count(key: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise InputError(f"{key} is {value!r}. Set it to a whole number of at least {minimum}.")


def require_choice(key: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise InputError(f"{key} is {value!r}. Choose one of: {', '.join(map(str, choices))}.")
