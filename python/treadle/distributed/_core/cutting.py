"""A worker's even part of a batch. src/stream/dealing.cc deals a stream's rows by the same rule."""


def part_of(rows: int, rank: int, size: int) -> range:
    return range(rows * rank // size, rows * (rank + 1) // size)
