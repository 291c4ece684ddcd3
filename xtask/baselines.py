"""Times NumPy and pandas on the work of the Rust benchmarks, and prints the medians as JSON.

NumPy is given arrays, never Python lists of numbers. Operations, inputs and their
distributions are those of the padding, device and traffic crates' benchmarks.
"""

import io
import itertools
import json
import statistics
import timeit
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[Any]
Run = Callable[[], object]
# An operation, an input, and each way of doing it that we know. The fastest counts.
Case = tuple[str, str, list[Run]]

BLOCK_SIZE = 128
NUM_BLOCKS = 8192
VARIANTS = 8

random = np.random.default_rng(0)


def rows(batch: int, width: int) -> Iterator[Case]:
    def variant() -> tuple[list[Array], Array, Array]:
        lengths = np.append(width, random.integers(1, width + 1, batch - 1))
        ragged = [np.arange(length) for length in lengths]
        return ragged, np.concatenate(ragged), lengths

    variants = itertools.cycle([variant() for _ in range(VARIANTS)])
    reused = np.zeros((batch, width), np.int64)
    columns = np.arange(width)

    def by_row(out: Array) -> Array:
        ragged, _, lengths = next(variants)
        for line, row in zip(out, ragged):
            line[: len(row)] = row
            line[len(row) :] = -1
        return lengths

    def by_mask(out: Array) -> Array:
        _, flat, lengths = next(variants)
        mask: Array = columns < lengths[:, None]
        out.fill(-1)
        out[mask] = flat
        return mask

    size = f"{batch}x{width}"
    yield "pad rows", size, [lambda: by_row(reused), lambda: by_mask(reused)]
    ways: list[Run] = [
        lambda: columns < by_row(np.empty_like(reused))[:, None],
        lambda: by_mask(np.empty_like(reused)),
    ]
    yield "new rows and mask", size, ways


def decode(sequences: int, blocks: int, bucket_rows: int, bucket_blocks: int) -> Iterator[Case]:
    def variant() -> tuple[Array, Array, Array]:
        cuts = np.sort(random.permutation(blocks - 1)[: sequences - 1] + 1)
        counts = np.diff(cuts, prepend=0, append=blocks)
        computed = counts * BLOCK_SIZE - random.integers(1, BLOCK_SIZE + 1, sequences)
        ids = random.permutation(bucket_blocks)[:blocks].astype(np.int32)
        return random.integers(100_000, size=sequences), computed, ids

    variants = itertools.cycle([variant() for _ in range(VARIANTS)])
    per_row = np.zeros((4, bucket_rows), np.int32)
    per_block = np.zeros((3, bucket_blocks), np.int32)
    padding = np.array([[NUM_BLOCKS], [-1], [1]], np.int32)
    numbers = np.arange(sequences, dtype=np.int32)

    def write(contiguous: bool) -> None:
        # The block tables come already joined, which is in NumPy's favour.
        tokens, computed, ids = next(variants)
        last, offset = np.divmod(computed, BLOCK_SIZE)
        ends = np.cumsum(last + 1) - 1
        per_row[:, sequences:] = 0
        per_row[:, :sequences] = tokens, computed, ids[ends] * BLOCK_SIZE + offset, numbers
        per_block[:, 0 if contiguous else blocks :] = padding
        places = ids.astype(np.intp) if contiguous else slice(blocks)
        block_list, groups, usage = per_block
        block_list[places] = ids
        groups[places] = np.repeat(numbers, last + 1)
        usage[places] = BLOCK_SIZE
        usage[ids[ends] if contiguous else ends] = offset + 1

    size = f"{sequences} sequences, {blocks} blocks"
    yield "paged decode inputs", size, [lambda: write(False)]
    yield "contiguous decode inputs", size, [lambda: write(True)]


def prefill_bias(query: int) -> Iterator[Case]:
    lengths = itertools.cycle(random.integers(query * 3 // 4, query + 1, VARIANTS))
    out = np.zeros((query, query), np.float32)
    columns = np.arange(query, dtype=np.int32)

    def by_mask() -> None:
        out.fill(0)
        np.copyto(
            out, -np.inf, where=columns > np.minimum(columns, int(next(lengths)) - 1)[:, None]
        )

    def by_row() -> None:
        length = next(lengths)
        for row, line in enumerate(out):
            visible = min(row + 1, length)
            line[:visible] = 0
            line[visible:] = -np.inf

    yield "prefill bias", f"{query} tokens", [by_mask, by_row]


def row_update(count: int, height: int, width: int) -> Iterator[Case]:
    source, target = np.ones((2, height, width), np.int32)
    chosen = random.permutation(height)[:count]

    def update() -> None:
        target[chosen] = source[chosen]

    yield "update rows and wait", f"{count} of {height}x{width}", [update]


def csv_trace(count: int) -> Iterator[Case]:
    arrivals = pd.to_datetime(1.7e9 + random.exponential(0.2, count).cumsum(), unit="s")
    columns = {
        "TIMESTAMP": arrivals.strftime("%Y-%m-%d %H:%M:%S.%f+00:00"),
        "ContextTokens": random.lognormal(7, 1, count).astype(int),
        "GeneratedTokens": random.lognormal(5, 1, count).astype(int),
    }
    text = pd.DataFrame(columns).to_csv(index=False).encode()

    def read(form: str | None) -> object:
        return pd.read_csv(io.BytesIO(text), parse_dates=["TIMESTAMP"], date_format=form)

    yield "read a CSV trace", f"{count} rows", [lambda: read(None), lambda: read("ISO8601")]


def nanoseconds(run: Run) -> float:
    timer = timeit.Timer(run)
    calls = max(VARIANTS, timer.autorange()[0] // 4)
    return statistics.median(timer.repeat(5, calls)) / calls * 1e9


def main() -> None:
    numpy = itertools.chain(
        rows(8, 128),
        rows(64, 2048),
        rows(256, 8192),
        decode(7, 200, 8, 256),
        decode(256, 8000, 256, 8192),
        prefill_bias(256),
        prefill_bias(8192),
        row_update(8, 256, 128),
        row_update(64, 256, 1024),
        row_update(1024, 4096, 1024),
    )
    pandas = itertools.chain(csv_trace(1000), csv_trace(100_000))
    timings = [
        {
            "operation": operation,
            "contender": contender,
            "input": size,
            "nanoseconds": min(map(nanoseconds, ways)),
        }
        for contender, cases in [("NumPy", numpy), ("pandas", pandas)]
        for operation, size, ways in cases
    ]
    print(json.dumps(timings))


if __name__ == "__main__":
    main()
