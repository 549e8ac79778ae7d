"""`backtest`: would this soft sensor have done better than what needs no model?"""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from delaylib.checks import InputError
from delaylib.multirate.record import Record
from delaylib.plant.fit import fit
from delaylib.plant.replay import Backtest, replays


def backtest(
    record: Record, split: float = 0.5, *, setpoints: Any = None, **options: Any
) -> Backtest:
    """Fit on the first share of the outputs, and replay the rest as if they were arriving.

    Each later output is predicted before it comes, by the nowcast and by three simpler methods.
    All are scored on the same outputs, and all may use the whole past.

    Parameters
    ----------
    record : Record
        One unbroken record, with N outputs. A list has no order in time, and is refused.
    split : float, default 0.5
        The share of the outputs to fit on. The fit sees no sample from the next output's on.
    setpoints : array_like, shape (L,) or (L, k), optional
        As in `fit`, with a row for each sample of the whole record. They are cut with it.
    **options
        Any other arguments of `fit`, by name.

    Returns
    -------
    Backtest
        Start with `Backtest.summary`.

    Raises
    ------
    ValueError
        If `split` is not between 0 and 1, if it leaves fewer than five outputs on either side, or
        if `fit` refuses the first part.

    Examples
    --------
    >>> import delaylib as dl
    >>> model = dl.OutputError(1, 1)
    >>> record = dl.simulate(model, [0.4, -0.8], 1200, period=6, max_delay=0).record
    >>> errors = dl.backtest(record, model=model, max_delay=0).table["rmse"]
    >>> errors.index.tolist()
    ['nowcast', 'simulation', 'bias update', 'last value']
    >>> bool(errors["nowcast"] < errors["bias update"] < errors["last value"])
    True
    """
    if not isinstance(record, Record):
        raise ValueError(f"record is a {type(record).__name__}; backtest one Record at a time")
    if not (isinstance(split, Real) and 0 < split < 1):
        raise InputError(f"is {split!r}", "give a share between 0 and 1", argument="split")
    if setpoints is not None and np.shape(setpoints)[:1] != record.u.shape[:1]:
        raise ValueError(f"setpoints must have a row for each of u's {len(record.u)}")
    return replays(
        partial(fit, **options), [record], split, None if setpoints is None else [setpoints]
    )[0]
