"""distributed.fit beside plain Keras, TensorFlow's strategy and workers that exchange nothing.

`bench/run fit gains`, `wide`, `small`, `table`, `resnet` or `distant` measures one part; a number
after that, so many workers. Each process has one core, which four workers must share in pairs.
"""

import statistics
import sys
from collections.abc import Iterator

from harness import at_least, at_most, print_table
from hosts import delay, enter_private_network, python, run_workers, turns

MIB = 1 << 20
Measured = dict[str, float]


def train(
    model: str,
    way: str,
    batch: int,
    steps: int,
    workers: int,
    apart: bool = False,
    **variables: str,
) -> Measured:
    variables["TF_USE_LEGACY_KERAS"] = str(int(way == "strategy"))
    command = python("fit_worker", model, way, batch, steps)
    return dict(run_workers(command, workers, apart=apart, one_core_each=True, variables=variables))


def medians(rounds: list[list[Measured]]) -> list[Measured]:
    """For each of the ways that took turns."""
    return [
        {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        for runs in zip(*rounds)
    ]


def step(measured: Measured) -> str:
    return f"{measured['step'] * 1e3:.4g} ms"


def wide(workers: int) -> Iterator[list[str]]:
    batches = {"treadle": 128, "strategy": 128, "alone": 128 // workers}
    ours, strategy, alone = medians(
        [
            [train("wide", way, batch, 40, workers) for way, batch in batches.items()]
            for _ in range(turns(workers))
        ]
    )
    work = "A step of 784-2048-2048-10, batch 128"
    gain, cost = strategy["step"] / ours["step"], ours["step"] / alone["step"]
    verdicts = (
        [at_least(gain, 3), at_most(cost, 1.15)]
        if workers == 2
        else [f"{gain:.3g}x", f"{cost:.3g}x"]
    )
    yield [work, step(ours), f"the strategy: {step(strategy)}", verdicts[0]]
    yield [work, step(ours), f"no exchange: {step(alone)}", verdicts[1]]
    extra = at_most(
        (ours["peak"] - alone["peak"]) / MIB, round(2 * ours["gradients"] / MIB) + 64, " MiB"
    )
    peaks = [f"{each['peak'] / MIB:.0f} MiB" for each in (ours, alone)]
    yield ["Its peak memory", peaks[0], f"no exchange: {peaks[1]}", extra]


def gains(workers: int) -> Iterator[list[str]]:
    for work, model, batch, steps, target in [
        ("A convolutional network with batch normalisation", "convolutional", 256, 20, 1.8),
        ("A transformer with masks and dropout", "transformer", 64, 15, 1.8),
        ("An LSTM", "lstm", 128, 30, 1.7),
    ]:
        ways = {"treadle": workers, "alone": 1}
        ours, alone = medians(
            [
                [train(model, way, batch, steps, count) for way, count in ways.items()]
                for _ in range(turns(workers))
            ]
        )
        gain = alone["step"] / ours["step"]
        verdict = at_least(gain, target) if workers == 2 else f"{gain:.3g}x"
        yield [work, step(ours), f"one process: {step(alone)}", verdict]
        losses = [each["first loss"] for each in (ours, alone)]
        error = at_most(abs(losses[0] / losses[1] - 1), 1e-4, "")
        yield ["Its first epoch's loss", f"{losses[0]:.6f}", f"one process: {losses[1]:.6f}", error]


def resnet(workers: int) -> Iterator[list[str]]:
    # glibc then gives every large block back at once, so what a process holds is what it uses.
    ours, alone = (
        train("resnet", way, 32, 1, count, MALLOC_MMAP_THRESHOLD_="65536")
        for way, count in {"treadle": workers, "alone": 1}.items()
    )
    starts = [each["first epoch"] - each["step"] for each in (ours, alone)]
    start, part = starts[0] / starts[1], 100 * ours["activations"] / alone["activations"]
    verdict = at_most(start, 1.5) if workers == 2 else f"{start:.3g}x"
    yield [
        "ResNet50's time to its first step",
        f"{starts[0]:.1f} s",
        f"one process: {starts[1]:.1f} s",
        verdict,
    ]
    peaks = [f"{each['activations'] / MIB:.0f} MiB" for each in (ours, alone)]
    verdict = at_most(part, 40, "%") if workers == 4 else f"{part:.3g}%"
    yield [
        "Its peak within a step, above what it holds between two",
        peaks[0],
        f"one process: {peaks[1]}",
        verdict,
    ]
    yield [
        "Its rounds in a step",
        f"{ours['rounds']:.0f}",
        "53 normalisations",
        at_most(ours["rounds"] / 53, 4, " each"),
    ]


def distant(workers: int) -> Iterator[list[str]]:
    if workers == 2:
        with delay(0.001):
            ours, own = (
                train("resnet", "treadle", 32, 3, 2, True, BATCH_STATISTICS=way)
                for way in ("global", "worker")
            )
        work = "ResNet50's step, with 1 ms each way between hosts"
        yield [
            work,
            step(ours),
            f"batch_statistics worker: {step(own)}",
            f"{ours['step'] / own['step']:.3g}x",
        ]


def table(workers: int) -> Iterator[list[str]]:
    large, small = (
        train(rows, "treadle", 1000, 20, workers)["sent"] for rows in ("5000000", "50000")
    )
    sent = [f"{large:.0f} bytes", f"50,000 rows: {small:.0f} bytes"]
    yield ["Sent in a step, for 1,000 of 5 million rows", *sent, at_most(large / small, 1)]


def small(workers: int) -> Iterator[list[str]]:
    batches = {"treadle": 64, "alone": 64 // workers}
    ours, alone = (train("tiny", way, batch, 10_000, workers) for way, batch in batches.items())
    growths = [f"{each['growth'] / MIB:.1f} MiB" for each in (ours, alone)]
    extra = at_most((ours["growth"] - alone["growth"]) / MIB, 2, " MiB")
    yield ["Growth from step 1,000 to 10,000", growths[0], f"no exchange: {growths[1]}", extra]
    cost = ours["step"] / alone["step"]
    verdict = at_most(cost, 1.15) if workers == 2 else f"{cost:.3g}x"
    yield ["A step of 64-64-10", step(ours), f"no exchange: {step(alone)}", verdict]


def main() -> None:
    enter_private_network()
    parts = [
        part
        for part in (gains, wide, small, table, resnet, distant)
        if sys.argv[1:2] in ([], [part.__name__])
    ]
    counts = [int(count) for count in sys.argv[2:]] or [2, 4]
    rows = [
        [work, str(count), *rest]
        for count in counts
        for part in parts
        for work, *rest in part(count)
    ]
    print_table(["Work", "Workers", "Treadle", "Beside", "Result"], rows)
