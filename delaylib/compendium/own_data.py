"""What `delaylib fit` and notebook 08 share."""

from delaylib.multirate.models import FIR, Model
from delaylib.multirate.output_error import OutputError


def model_from(order: int | None, dead_time: int | None, denominator: int) -> Model | None:
    """The model that these options describe; None leaves it to `fit`."""
    if order is None:
        if dead_time is not None or denominator:
            raise ValueError("a dead time or a denominator needs an order too; give it, or neither")
        return None
    dead_time = 1 if dead_time is None else dead_time
    return OutputError(order, denominator, dead_time) if denominator else FIR(order, dead_time)
