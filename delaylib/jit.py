"""Compiling inner loops with numba. Import this only from modules that load on first use."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """numba's `njit`, which keeps the machine code on disk if it finds a folder to write in."""

    def decorate(function: Function) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # both the install and the home are read-only
            return njit(**options)(function)

    return decorate
