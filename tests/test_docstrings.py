"""Every public name has a whole numpydoc docstring. Pytest runs the examples as doctests."""

import inspect
import re
from functools import cached_property
from types import FunctionType, MethodType
from typing import get_type_hints

import pytest

import delaylib as dl
from delaylib.compendium import report

# Their results are public, though the classes have no name in `dl`.
RETURNING = (dl.stochastic_gradient, dl.excitation, dl.Example.fits, dl.SoftSensor.validate)
KINDS = (FunctionType, classmethod, staticmethod, property, cached_property)


def ours(thing):
    return getattr(thing, "__module__", "").startswith("delaylib")


def members(cls):
    """The public methods and properties that a class has from this package."""
    for base in filter(ours, cls.__mro__):
        for name, member in vars(base).items():
            if name[0] != "_" and isinstance(member, KINDS):
                yield name, getattr(cls, name)


NAMES = {name: getattr(dl, name) for name in dl.__all__ if callable(getattr(dl, name))}
NAMES |= {cls.__name__: cls for cls in (get_type_hints(one)["return"] for one in RETURNING)}
NAMES |= {
    f"report.{name}": function
    for name, function in inspect.getmembers(report, inspect.isfunction)
    if name[0] != "_" and function.__module__ == report.__name__
}
MEMBERS = {
    f"{owner}.{name}": member
    for owner, cls in NAMES.items()
    if inspect.isclass(cls)
    for name, member in members(cls)
}


def sections(thing):
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing) or "", flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(thing, section):
    """The names that head an entry of that section, with an indented description below."""
    heads = re.findall(r"^(\S.*?)(?: : .*)?\n +\S", sections(thing).get(section, ""), re.M)
    return {name.strip(" *\\") for head in heads for name in head.split(",")}


def faults(thing, needs_example):
    if not thing.__doc__:
        yield "no docstring"
    if needs_example and ">>> " not in sections(thing).get("Examples", ""):
        yield "no example"
    function = thing.__init__ if inspect.isclass(thing) else thing
    if not isinstance(function, FunctionType | MethodType) or function.__module__ == "typing":
        return  # a property, a plain exception and a protocol have no parameters of their own
    described = entries(thing, "Parameters")
    signature = inspect.signature(function)
    taken = {name for name in signature.parameters if name != "self" and name[0] != "_"}
    yield from (f"{name} is no parameter" for name in sorted(described - taken))
    if inspect.isclass(thing):
        for base in thing.__mro__:  # a result lists its fields as attributes
            described |= entries(base, "Parameters") | entries(base, "Attributes")
    elif signature.return_annotation is not None and "Returns" not in sections(thing):
        yield "no Returns"
    yield from (f"no entry for {name}" for name in sorted(taken - described))


@pytest.mark.parametrize("name", [*NAMES, *MEMBERS])
def test_the_docstring_is_whole(name):
    assert list(faults((NAMES | MEMBERS)[name], needs_example=name in NAMES)) == []


def test_each_kind_of_fault_is_found():
    def stale(kept, added, undescribed) -> int:
        """A summary.

        Parameters
        ----------
        undescribed : int
        kept, removed : int
            A description.
        """

    class Bare:
        def __init__(self, size): ...

        @property
        def area(self): ...

    assert list(faults(stale, needs_example=True)) == [
        "no example",
        "removed is no parameter",
        "no Returns",
        "no entry for added",
        "no entry for undescribed",
    ]
    assert list(faults(Bare, needs_example=False)) == ["no docstring", "no entry for size"]
    assert list(faults(Bare.area, needs_example=False)) == ["no docstring"]
    assert {"FIR.reach", "Excitation.bound", "Fit.save", "Validation"} <= {*NAMES, *MEMBERS}
