"""Argument checks that both numerical packages share."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


class InputError(ValueError):
    """Bad input, with its cause and its remedy kept apart so that a command can word them too.

    Parameters
    ----------
    cause : str
        What is wrong. With `argument`, it continues a sentence that begins with that name.
    remedy : str, optional
        What to do about it in Python.
    command : str, optional
        The same for the command line, where it differs.
    argument : str, optional
        The argument that is at fault. A command calls it by the option of the same name.
    """

    def __init__(self, cause: str, remedy: str = "", command: str = "", argument: str = "") -> None:
        super().__init__(cause, remedy, command, argument)
        self.cause, self.remedy, self.command, self.argument = cause, remedy, command, argument

    def __str__(self) -> str:
        return self._sentence(self.argument, self.remedy)

    def for_command(self) -> str:
        """Word the message for the command line.

        Returns
        -------
        str
        """
        option = self.argument and "--" + self.argument.replace("_", "-")
        return self._sentence(option, self.command or self.remedy)

    def _sentence(self, subject: str, remedy: str) -> str:
        return "; ".join(filter(None, [f"{subject} {self.cause}".strip(), remedy]))


def real(name: str, values: ArrayLike, remedy: str = "") -> Array:
    """`values` as floats, with NaN where they are masked. An array of floats is not copied."""
    try:
        kind = np.asarray(values).dtype.kind
        if kind == "c":
            raise TypeError("it is complex")
        # Zoned date-times show their kind only before the conversion.
        if {kind, getattr(getattr(values, "dtype", None), "kind", "")} & {"m", "M"}:
            raise TypeError("it holds date-times or durations")
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(float), np.nan)
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}{remedy}") from None


def masked(values: ArrayLike, array: Array) -> Array:
    """The mask of `values`, in the shape of the `array` that was made of them."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.getmaskarray(values).reshape(array.shape)
    return np.zeros(array.shape, dtype=bool)


def finite(name: str, values: ArrayLike, remedy: str = "") -> Array:
    """`values` as real, finite floats. No copy is made of an array that already is."""
    array = real(name, values)
    # The extremes show a NaN or an infinity without a mask as long as the data.
    if array.size and not (math.isfinite(array.min()) and math.isfinite(array.max())):
        where = tuple(int(k) for k in np.argwhere(~np.isfinite(array))[0])
        label = f"{name}[{', '.join(map(str, where))}]" if where else name
        found = "masked" if masked(values, array)[where] else array[where]
        raise ValueError(f"{label} is {found}; {name} must hold finite numbers only{remedy}")
    return array


def whole(name: str, value: Any, least: int = 0) -> int:
    """`value` as an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        remedy = f"it must be a whole number, at least {least}"
        raise InputError(f"is {value!r}", remedy, argument=name)
    return int(value)


def positive(name: str, value: Any) -> float:
    """`value` as a finite number above zero."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} is {value!r}; it must be a positive, finite number")
    return float(value)
