"""Tables of any layout to tags. A tag is one named signal: a series with its own times."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from delaylib.checks import Array, InputError
from delaylib.multirate.record import name_key
from delaylib.plant.files.clock import DATED, Clock
from delaylib.plant.files.header import HEAD
from delaylib.plant.files.table import Table

TIME, STATUS = r"(date)?[\W_]*time[\W_]*(stamp)?|date", "status|quality|flag"
VALUE, UNIT = "value|val|result|reading", "units?|uom"
BAD = r"bad|uncertain|questionable|suspect|invalid|error|fault|fail|comm\W*fail|i/o timeout"
OPC_GOOD = 192  # in the OPC standard for plant data, lower qualities are bad or uncertain


@dataclass(frozen=True)
class Tag:
    """Its rows, oldest first. A row whose value is bad has NaN; an empty cell is no row."""

    name: str
    clocks: list[Clock]  # of the tables that hold it
    places: Array  # among the rows of those tables, one table after another
    times: Array
    values: Array
    sides: Array  # −1 or +1 where the value is a limit

    def __getitem__(self, rows: Any) -> Self:
        arrays = ("places", "times", "values", "sides")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    def row(self, k: Any) -> tuple[Clock, int]:
        place = self.places[k]
        for clock in self.clocks:
            if place < len(clock.times):
                break
            place -= len(clock.times)
        return clock, clock.times.index[place]

    def quote(self, k: Any) -> str:
        return Clock.quote(*self.row(k))

    def joined(self, other: Tag) -> Tag:
        places = other.places + sum(len(clock.times) for clock in self.clocks)
        ours = self.places, self.times, self.values, self.sides
        pairs = zip(ours, (places, other.times, other.values, other.sides), strict=True)
        return Tag(self.name, self.clocks + other.clocks, *map(np.concatenate, pairs)).in_order()

    def in_order(self) -> Self:
        unsorted = (self.times[1:] < self.times[:-1]).any()
        return self[self.times.argsort(kind="stable")] if unsorted else self


class Column(NamedTuple):
    """Where a tag's cells are."""

    table: Table  # has them under the tag's name
    timed: Table  # has their times
    time: list[str]  # the columns of those times
    status: Any  # the cells that say whether each is good, or None

    def tag(self, name: str, clock: Clock, values: pd.Series, sides: Any, notes: list[str]) -> Tag:
        """`values` and `sides` are the numbers and the limits that the cells hold."""
        times, numbers, rows = clock.times.to_numpy(), values.to_numpy(), np.arange(len(values))
        if self.table is not self.timed:
            times = times[rows := clock.times.index.get_indexer(values.index)]
        filled = self.table.cells[name].notna().to_numpy()
        if self.status is not None and (bad := _bad(self.status[values.index], notes)).any():
            where = self.table.quote(self.status, values.index[bad.argmax()])
            notes.append(f"{bad.sum()} value(s) of {name} have a bad status ({where}).")
            numbers, filled = np.where(bad, np.nan, numbers), filled | bad
        if len(lost := values.index[np.isnan(times) > np.isnan(numbers)]):
            unclear = lost.isin(clock.ambiguous).any()
            cause = " that the change of the clocks leaves clear" if unclear else ""
            where = clock.quote(lost[0])
            notes.append(f"{len(lost)} row(s) of {name} have no time{cause} ({where}).")
        tag, kept = Tag(name, [clock], rows, times, numbers, sides), filled > np.isnan(times)
        return (tag if kept.all() else tag[np.flatnonzero(kept)]).in_order()


def _bad(status: pd.Series, notes: list[str]) -> Array:
    codes, words = pd.factorize(status)
    numbers = pd.to_numeric(pd.Series(words), errors="coerce")
    bad = np.array([bool(re.match(BAD, name_key(str(word)))) for word in words], bool)
    if (numbers == OPC_GOOD).any():
        bad |= numbers < OPC_GOOD
    elif len(words) > 1 and not bad.any():
        notes.append(f"{status.name} is not used; write Bad in it for each value to leave out.")
    return np.asarray(np.r_[bad, False][codes])


def _headed(keys: list[str], word: str, tags: Any = ()) -> list[int]:
    """The columns headed `word`, alone or with one of `tags`. Repeats may be numbered."""
    tag = "|".join(re.escape(name_key(name)) for name in tags)
    form = rf"(({tag})[\W_]*)?({word})([\W_]*({tag}))?[\W_]*\d*"
    return [k for k, key in enumerate(keys) if re.fullmatch(form, key)]


def _under(table: Table, header: list[str], names: list[str], **changes: Any) -> Table:
    """The table's columns `names`, if it had this header."""
    sheet = replace(table.sheet, head=[header, *table.sheet.head[1:]])
    return Table(table.name, replace(sheet, **changes), names, table.decimal)


def _status(table: Table, places: list[int]) -> Any:
    return table.sheet.body[places[0]].rename(table.sheet.head[0][places[0]]) if places else None


def _refuse_other_times(table: Table, place: int, used: int, name: str) -> None:
    """An unbroken column of other date-times before a tag may well be that tag's own."""
    cells, usual = (table.sheet.body[k][:HEAD].dropna().astype(str) for k in (place, used))
    unbroken = len(cells) > 1 and cells.index.equals(usual.index[: len(cells)])
    if unbroken and cells.str.contains(DATED).all() and not cells.equals(usual):
        cause = f"{table.name} has other times before {name}, under {table.sheet.head[0][place]!r}"
        remedy = "if they are its own, name that column too with {}; if not, delete it"
        raise InputError(cause, remedy.format("time="), remedy.format("--time"))


def _wide(table: Table, names: list[str], time: list[str]) -> Iterator[tuple[str, Column]]:
    """Each tag has a column. Its times are those that bear its name, or the nearest to its left."""
    header, whole = table.sheet.head[0], _under(table, table.sheet.head[0], names)
    keys = ["" if k in whole.places.values() else name_key(cell) for k, cell in enumerate(header)]
    numeric = [
        kind.kind in "iuf" for kind in table.sheet.body[:0].reindex(columns=range(len(keys))).dtypes
    ]
    named = [k for k, key in enumerate(keys) if key in map(name_key, time)]
    for k in _headed(keys, TIME, filter(None, header)) if named else ():
        if k not in named and numeric[k] > numeric[named[0]]:  # a duration, beside date-times
            keys[k] = ""
    clocks = sorted({*named, *_headed(keys, TIME, filter(None, header))}) if named else []
    starts = [k for k in clocks if k - 1 not in clocks]
    flags, tables = _headed(keys, STATUS), {}
    for name, place in whole.places.items():
        own = [k for k in _headed(keys, TIME, [name]) if k not in _headed(keys, TIME)]
        block = range(max((k for k in starts if k < place), default=0), place)
        beside = [k for k in clocks if k in block]
        if not own and len(starts) > 1 and max(starts) < max(whole.places.values()):
            own = [k for k in beside if k in named] or beside
        own = own if own and named else named
        if named and not {place - 1, place - 2} & {*clocks, -1} and keys[place - 1]:
            _refuse_other_times(table, place - 1, own[0], name)
        masked = ["" if k in clocks and k not in own else cell for k, cell in enumerate(header)]
        stamps = [header[k] for k in own] if set(own) - set(named) else time
        if (key := tuple(own)) not in tables:
            tables[key] = _under(table, masked, [*names, *stamps])
        status = [k for k in _headed(keys, STATUS, [name]) if k not in flags]
        status += [k for k in flags if k == place + 1 or len(flags) == 1]
        yield name, Column(tables[key], tables[key], stamps, _status(table, status))


def _long(
    table: Table, names: list[str], time: list[str], value: str | None
) -> Iterator[tuple[str, Column]]:
    """One column names each row's tag, and another holds its value."""
    header, body = table.sheet.head[0], table.sheet.body
    keys, wanted = list(map(name_key, header)), {name_key(name): name for name in names}
    others = [k for k, key in enumerate(keys) if key and key not in map(name_key, time)]
    for place in (k for k in others if body[k].dtype.kind == "O"):
        groups = body.groupby(place, sort=False).indices
        if not (labels := [label for label in groups if name_key(str(label)) in wanted]):
            continue
        flags, units = _headed(keys, STATUS), _headed(keys, UNIT)
        rest = [k for k in others if k not in (place, *flags, *units)]
        found = _headed(keys, re.escape(name_key(value)) if value else VALUE) or rest
        if len(found) != 1:
            cause = f"{table.name} has tags under {header[place]!r}, and their values may be under"
            remedy = "name the column with "
            listed = [header[k] for k in found]
            raise InputError(
                f"{cause} {listed}", remedy + "value_column=", remedy + "--value-column"
            )
        timed = _under(table, header, [header[found[0]], *time])
        for key in dict.fromkeys(name_key(str(label)) for label in labels):
            rows = np.sort(np.concatenate([groups[k] for k in labels if name_key(str(k)) == key]))
            renamed = [wanted[key] if k == found[0] else "" for k in range(len(header))]
            one = _under(table, renamed, names, head=[renamed], body=body[found].iloc[rows])
            for unit in (body[k].iloc[rows].dropna().astype(str).unique() for k in units):
                if len(unit) > 1:
                    raise ValueError(f"{table.name} has {key} in {', '.join(unit)}; use one unit")
                one.units |= dict.fromkeys([wanted[key].strip()], *unit) if len(unit) else {}
            yield wanted[key], Column(one, timed, time, _status(table, flags))
        return


def columns_of(
    table: Table, names: list[str], time: list[str], value: str | None
) -> dict[str, Column]:
    """Those of the tags `names` that the table has."""
    return dict(_wide(table, names, time)) or dict(_long(table, names, time, value))
