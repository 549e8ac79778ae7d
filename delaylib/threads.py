"""Keep BLAS to one thread while the loop is at work.

The wheels of NumPy and SciPy each bring their own pool of threads. The loop calls the two in turns,
and the idle pool spins against the busy one, which makes it up to four times slower on two cores.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _pools() -> Any:
    import scipy.linalg  # noqa: F401 - only a library that is loaded can be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_thread() -> Iterator[None]:
    """Restores only what it changed, so that fits which overlap cannot leave the limit behind."""
    wide = [(pool, count) for pool in _pools() if (count := pool.num_threads or 1) > 1]
    try:
        for pool, _ in wide:
            pool.set_num_threads(1)
        yield
    finally:
        for pool, count in wide:
            pool.set_num_threads(count)
