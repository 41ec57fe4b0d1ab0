"""The columns of `stream_table`, and the batches that are made of them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Union

import numpy as np

from treadle._errors import BadRequest
from treadle._tables.arrow import pa
from treadle.distributed._core import nests
from treadle.distributed._data.kept_columns import KeptColumns
from treadle.distributed._data.native import Order, Packed, Reader, Section
from treadle.distributed._data.source import InputShapes, Source
from treadle.distributed._data.table_column import Column, Unfit, is_readable
from treadle.distributed._data.table_files import TableFiles, open_table
from treadle.distributed._frameworks.kinds import kind_of

_SAMPLED_ROWS = 1024
Names = Union[str, tuple[str, ...], None]


class Choice(NamedTuple):
    """The arguments of `stream_table`, in the user's spelling."""

    columns: Names
    label: Names
    weight: str | None
    fill: dict[str, Any]

    @staticmethod
    def checked(columns: Any, label: Any, weight: Any, fill: Any) -> Choice:
        if weight is not None and (label is None or not isinstance(weight, str)):
            raise BadRequest(f"weight is {weight!r}", "give one column's name, and also a label")
        if not isinstance(fill, (Mapping, type(None))):
            raise BadRequest(f"fill is {fill!r}", "give a dictionary, as in fill={'price': 0}")
        return Choice(_names("columns", columns), _names("label", label), weight, dict(fill or {}))


def _names(argument: str, given: Any) -> Names:
    if given is None or isinstance(given, str):
        return given
    listed = tuple(given) if hasattr(given, "__iter__") else ()
    if not listed or not all(isinstance(each, str) for each in listed):
        raise BadRequest(f"{argument} is {given!r}", "give a column's name, or a list of names")
    return tuple(sorted(listed))  # a set has another order on each worker


def _listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names or ()


class TableSource(Source):
    def __init__(
        self,
        table: TableFiles,
        choice: Choice,
        transform: Callable[[Any], Any] | None,
        batch_size: int,
        inputs: InputShapes,
    ) -> None:
        self._table, self._choice, self._inputs = table, choice, inputs
        self._transform, self._batch_size = transform, batch_size
        self.paths = table.paths
        self.runs_users_code = self.needs_whole_batches = transform is not None
        spelled = table.column_named
        targets = [*map(spelled, _listed(choice.label) + _listed(choice.weight))]
        others = tuple(name for name in table.schema.names if name not in targets)
        outline = [choice.columns or others, *filter(None, (choice.label, choice.weight))]
        self._spellings = {name: spelled(name) for part in outline for name in _listed(part)}
        fields = [*map(table.schema.field, dict.fromkeys(self._spellings.values()))]
        # Until the stream is read, a model may yet choose other columns.
        self._unreadable = [field for field in fields if not is_readable(field)]
        if choice.columns or transform or {each.name for each in self._unreadable} & {*targets}:
            self._refuse_unreadable()
        fills = {spelled(name): value for name, value in choice.fill.items()}
        shapes = {self._spellings[name]: each for name, each in inputs.items()}
        self._columns = [
            Column(field, fills, shapes.get(field.name)) for field in filter(is_readable, fields)
        ]
        place_of = {column.name: place for place, column in enumerate(self._columns)}
        places = {key: place_of[name] for key, name in self._spellings.items() if name in place_of}
        #: For each of x, y and w, its column's place, or a dictionary of places.
        self._outline: list[Any] = [
            places[part]
            if isinstance(part, str)
            else {key: places[key] for key in part if key in places}
            for part in outline
        ]
        self._are_as_stored = not fills and all(each.is_as_stored for each in self._columns)
        self.types = [column.type for column in self._columns]
        self._firsts = [0, *itertools.accumulate(depth + 1 for depth, _ in self.types)]
        self._tensors: Any = None
        if "tensorflow" in sys.modules:
            self.use_tensorflow()

    @staticmethod
    def opened(
        paths: list[str], choice: Choice, transform: Callable[[Any], Any] | None, batch_size: int
    ) -> TableSource:
        return TableSource(open_table(paths, choice.fill), choice, transform, batch_size, {})

    def use_tensorflow(self) -> None:
        from treadle.distributed._data import tensors

        self._tensors = tensors
        if self._transform:
            # An axis is taken to be fixed if it has one size for a batch and for unlike rows.
            trials = [self.first_rows(self._batch_size), *self._unlike_rows()]
            self.element_spec = tensors.common_spec([*map(self.batch_of, trials)])
        else:
            specs = [tensors.spec_of_column(each.dtype, each.shape) for each in self._columns]
            self.element_spec = self._arranged(specs)

    @functools.cached_property
    def blocks(self) -> Any:
        self._refuse_unreadable()
        return self._table.blocks([column.name for column in self._columns])

    @functools.cached_property
    def is_sorted(self) -> bool:
        labels = (self._spellings[name] for name in _listed(self._choice.label))
        return any(map(self._table.is_sorted_by, labels))

    def facts(self) -> dict[str, str]:
        told = self._choice._replace(fill=dict(sorted(self._choice.fill.items())))._asdict()
        return {name: str(value) for name, value in told.items()}

    def on(self, paths: list[str]) -> Source:
        table = open_table(paths, self._choice.fill)
        return TableSource(table, self._choice, self._transform, self._batch_size, self._inputs)

    def for_inputs(self, inputs: InputShapes) -> Source:
        """`transform` may make the inputs of any columns, so then they choose none."""
        known = {name.casefold() for name in self._table.schema.names}
        columns = self._choice.columns
        if isinstance(columns, str):
            shapes = dict(zip([columns], inputs.values())) if len(inputs) == 1 else {}
        elif columns:
            shapes = {name: inputs[name] for name in columns if name in inputs}
        else:
            shapes = dict(inputs) if any(name.casefold() in known for name in inputs) else {}
            columns = tuple(sorted(shapes))
        if self._transform or not shapes:
            return self
        choice = self._choice._replace(columns=columns)
        return TableSource(self._table, choice, None, self._batch_size, shapes)

    def kept_schema(self, keep: Sequence[str]) -> Any:
        if self._moves_rows:
            raise BadRequest(
                "transform changes the order of a batch's rows, so keep would name other rows",
                "with keep, have transform return each row in its place",
            )
        return pa.schema(
            [self._table.schema.field(self._table.column_named(each)) for each in keep]
        )

    def open(
        self, request: dict[str, Any], blocks: range, kept: KeptColumns | None = None
    ) -> Reader:
        own = [column.name for column in self._columns]
        further = kept.schema.names if kept else []
        fields, read = self._table.reading(
            [*dict.fromkeys(own + further)], blocks.start, request["order"] != Order.OF_FILES
        )

        def read_conformed(section: Section) -> Iterator[Any]:
            row, as_stored = 0, []
            for chunk in read(section):
                try:
                    yield self._conformed(chunk)
                except Unfit as unfit:
                    block = blocks.start + section.block
                    place = self._table.place_of(section, block, row + unfit.row)
                    raise BadRequest(f"in {place}, {unfit.problem}", unfit.hint) from None
                row += len(chunk)
                as_stored += [chunk.select(further).cast(kept.schema)] if kept else []
            if kept:
                kept.add((section.block, section.begin), as_stored)

        chosen = self.blocks[blocks.start : blocks.stop]
        return Reader(request | fields, chosen, self.paths, read_conformed)

    def batch_of(self, own: Packed) -> Any:
        make = self._tensors_of if self._tensors else self._arrays_of
        return self._transformed(self._arranged(make(own)))

    def _transformed(self, batch: Any) -> Any:
        if self._transform is None:
            return batch
        made = self._transform(batch)
        if made is None:
            raise BadRequest("transform has returned None", "return the batch that it has made")
        if self._tensors:
            return self._tensors.converted(made)
        leaves: list[Any] = []
        nests.flatten(made, leaves)
        # pandas's tables could not be sent to the other workers.
        return nests.refill(made, [each if kind_of(each) else np.asarray(each) for each in leaves])

    @functools.cached_property
    def _moves_rows(self) -> bool:
        if self._transform is None or self._tensors is None:  # without tensors none is scored
            return False
        from treadle.distributed._data.row_order import moves_rows

        first = self._arranged(self._tensors_of(self.first_rows(self._batch_size)))
        return moves_rows(self._transformed, first)

    def _unlike_rows(self) -> list[Packed]:
        """Of the first rows, those with the shortest and the longest lists and strings."""
        rows: list[Packed] = []
        with contextlib.closing(self.reader(1, window_bytes=1 << 20)) as reader:
            while len(rows) < _SAMPLED_ROWS and (some := reader.next()):
                rows += [each.own for each in some]
        sizes = np.array([row.places[1::2] for row in rows])
        return [rows[place] for place in sorted({*sizes.argmin(0), *sizes.argmax(0)})]

    def _conformed(self, chunk: Any) -> Any:
        """The core reads only the first columns, so the kept ones may stay."""
        if self._are_as_stored and len(chunk.drop_null()) == len(chunk):  # with no look at each
            return chunk
        arrays = [column.conformed(array) for column, array in zip(self._columns, chunk.columns)]
        return pa.RecordBatch.from_arrays(arrays, names=[each.name for each in self._columns])

    def _arrays_of(self, own: Packed) -> list[Any]:
        rows, memory, places = own
        return [
            column.as_numpy(own, first)
            if column.type[0]
            else np.ndarray(rows, column.dtype, memory, places[2 * first])
            for column, first in zip(self._columns, self._firsts)
        ]

    def _tensors_of(self, own: Packed) -> list[Any]:
        pairs, tensors = [*zip(self._columns, self._firsts)], self._tensors
        dense = [column.as_numpy(own, first) for column, first in pairs if column.is_dense_numbers]
        converted = iter(tensors.of_arrays(dense))

        def other(column: Column, first: int) -> Any:
            offsets, values = column.buffers(own, first)
            values = tensors.strings(offsets.pop(), values) if column.is_text else values
            if None in column.shape:
                return tensors.ragged(values, offsets)
            return tensors.reshaped(values, [own.rows, *column.shape]) if offsets else values

        return [next(converted) if pair[0].is_dense_numbers else other(*pair) for pair in pairs]

    def _arranged(self, values: Sequence[Any]) -> Any:
        parts = [
            values[part]
            if isinstance(part, int)
            else dict(zip(part, map(values.__getitem__, part.values())))
            for part in self._outline
        ]
        return tuple(parts) if len(parts) > 1 else parts[0]

    def _refuse_unreadable(self) -> None:
        for field in self._unreadable:
            raise BadRequest(
                f"the column {field.name!r} of {self.paths[0]} is {field.type}, which no tensor "
                "can hold",
                "leave it out with columns=[...], or write its parts as columns of their own",
            )
