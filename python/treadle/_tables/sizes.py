"""Estimates of memory. The order of shuffled rows depends on them, so they count values, which
only the files decide, and never pyarrow's buffers."""

from __future__ import annotations

from typing import Any

from treadle._tables.arrow import pa, pc
from treadle._tables.casts import cast
from treadle._tables.files import File, buffer_bytes
from treadle._tables.types import is_bytes, is_list, is_text, storage_of

VALUE_BYTES = 8
# A leaf's dictionary and one page, at the 1 MiB that writers give each by default.
_PAGES_BYTES = 2 << 20
_READER_BYTES = 16 << 10


def is_fixed_width(kind: Any) -> bool:
    kind = storage_of(kind)
    return not (is_text(kind) or is_bytes(kind) or is_list(kind) or pa.types.is_nested(kind))


def decoded_bytes(array: Any) -> int:
    kind = storage_of(array.type)
    array, size = cast(array, kind), VALUE_BYTES * len(array)
    if is_text(kind) or is_bytes(kind):
        return size + int(pc.sum(pc.binary_length(array.cast(pa.large_binary()))).as_py() or 0)
    if pa.types.is_map(kind):
        start, end = array.offsets[0].as_py(), array.offsets[-1].as_py()
        return size + decoded_bytes(array.values[start:end])
    if is_list(kind):
        return size + decoded_bytes(array.flatten())
    return sum(map(decoded_bytes, array.flatten())) if pa.types.is_struct(kind) else size


def cursor_bytes(file: File, number: int, leaves: int, row_bytes: int) -> int:
    """What reading so many leaves of a row group holds, besides the batch that it gives."""
    decoded = file.rows[number] * row_bytes
    if file.is_orc:
        return decoded  # a stripe is decoded whole
    stored = min(decoded, file.sizes[number])
    buffers, pages = leaves * buffer_bytes(leaves), leaves * _PAGES_BYTES
    return min(stored, buffers) + min(stored, pages) + leaves * _READER_BYTES
