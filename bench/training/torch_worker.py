"""torch_worker.py WAY LAYERS WIDTH [STEPS]: one PyTorch loop, in each of three ways.

WAY is "treadle", "ddp" or "torchft". With STEPS, it prints the median seconds of a step and of an
exchange alone. Without, it goes on for ever, and the first worker notes each step in $STEP_LOG.
"""

import functools
import itertools
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

BATCH = 96
BATCHES = 10
WARM_UP_STEPS = 5
STEPS_BETWEEN_CHECKPOINTS = 10
DDP_BUCKET_NUMBERS = (25 << 20) // 4  # its default

# Each loop yields after a step: its generation on the first worker, and None on the others.
Loop = Iterator["int | None"]


class Problem:
    def __init__(self, layers: int, width: int) -> None:
        torch.manual_seed(0)
        blocks = ((nn.Linear(width, width), nn.LayerNorm(width), nn.ReLU()) for _ in range(layers))
        self.model = nn.Sequential(*itertools.chain.from_iterable(blocks))
        self.parameters = list(self.model.parameters())
        self.optimizer = torch.optim.SGD(self.parameters, lr=0.001)
        self.data = torch.randn(BATCH * BATCHES, width), torch.rand(BATCH * BATCHES, width)

    @functools.cached_property
    def ready_gradients(self) -> list[Any]:
        return [torch.ones_like(parameter) for parameter in self.parameters]

    def own_rows(self, step: int) -> list[Any]:
        rank, workers = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        return [rows.split(BATCH)[step % BATCHES].chunk(workers)[rank] for rows in self.data]

    def save(self) -> Any:
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load(self, state: Any) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])


def loss_of(model: Any, batch: Any) -> Any:
    return nn.functional.mse_loss(model(batch[0]), batch[1])


def on_treadle(problem: Problem, is_exchange_alone: Callable[[], bool]) -> Loop:
    from treadle import distributed
    from treadle.distributed._core import joining, native

    if "ENCRYPT" in os.environ:  # there is no job, and so no job file to say it
        joining._settings = lambda: native.Settings("key", os.environ["ENCRYPT"] == "1")

    def gradients_of(batch: Any) -> Any:
        return torch.autograd.grad(loss_of(problem.model, batch), problem.parameters)

    steps = distributed.steps(
        problem.data, batch_size=BATCH, epochs=10**6, save=problem.save, load=problem.load
    )
    for step in steps:
        if is_exchange_alone():
            step.average(lambda batch: problem.ready_gradients)
        else:
            for parameter, gradient in zip(problem.parameters, step.average(gradients_of)):
                parameter.grad = gradient
            problem.optimizer.step()
        yield None if joining.group().rank else joining.group().number


def exchange_of_ddp(gradients: list[Any]) -> Callable[[], None]:
    """What its reducer does: it divides gradients into a bucket, and then Gloo sums that."""
    groups: list[list[Any]] = [[]]
    for gradient in gradients:
        if sum(map(len, groups[-1])) >= DDP_BUCKET_NUMBERS:
            groups.append([])
        groups[-1].append(gradient.view(-1))
    buckets = [*map(torch.cat, groups)]

    def exchange() -> None:
        started = []
        for group, bucket in zip(groups, buckets):
            for gradient, place in zip(group, bucket.split([*map(len, group)])):
                torch.mul(gradient, 1 / dist.get_world_size(), out=place)
            started.append(dist.all_reduce(bucket, async_op=True))
        for work in started:
            work.wait()

    return exchange


def on_ddp(problem: Problem, is_exchange_alone: Callable[[], bool]) -> Loop:
    dist.init_process_group("gloo")
    checkpoint = Path(os.environ["CHECKPOINT"]) if "CHECKPOINT" in os.environ else None
    if checkpoint and checkpoint.exists():
        problem.load(torch.load(checkpoint, mmap=True))
    model = nn.parallel.DistributedDataParallel(
        problem.model, gradient_as_bucket_view=True, static_graph=True
    )
    exchange = None
    for step in itertools.count(1):
        if is_exchange_alone():
            exchange = exchange or exchange_of_ddp(problem.ready_gradients)
            exchange()
        else:
            problem.optimizer.zero_grad()
            loss_of(model, problem.own_rows(step)).backward()
            problem.optimizer.step()
        yield None if dist.get_rank() else int(os.environ.get("TORCHELASTIC_RESTART_COUNT", 0))
        if checkpoint and step % STEPS_BETWEEN_CHECKPOINTS == 1 and dist.get_rank() == 0:
            torch.save(problem.save(), checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").rename(checkpoint)


def on_torchft(problem: Problem, is_exchange_alone: Callable[[], bool]) -> Loop:
    """Each worker is a replica. Its lighthouse gives one up after 0.5 s, and not the default 5."""
    import torchft
    from torchft.coordination import LighthouseServer

    rank, workers = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    host, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    if rank == 0:
        lighthouse = LighthouseServer(  # noqa: F841, as it serves only while it is held
            f"{host}:{port + 1}", workers - 1, 10_000, quorum_tick_ms=10, heartbeat_timeout_ms=500
        )
    dist.init_process_group("gloo")  # only so that all begin together
    own_store = dist.TCPStore(host, 0, is_master=True, wait_for_workers=False)
    manager = torchft.Manager(
        torchft.ProcessGroupGloo(timeout=timedelta(seconds=5)),
        problem.load,
        problem.save,
        min_replica_size=workers - 1,
        rank=0,
        world_size=1,
        store_addr=host,
        store_port=own_store.port,
        lighthouse_addr=f"http://{host}:{port + 1}",
        replica_id=f"worker{rank}",
        hostname=host,
        init_sync=False,
    )
    # Its own DistributedDataParallel fails an assertion after an error, so this is one bucket.
    sizes = [parameter.numel() for parameter in problem.parameters]
    bucket = torch.zeros(sum(sizes))
    for parameter, gradient in zip(problem.parameters, bucket.split(sizes)):
        parameter.grad = gradient.view_as(parameter)
    optimizer = torchft.Optimizer(manager, problem.optimizer)
    dist.barrier()
    while True:
        step = manager.current_step()
        optimizer.zero_grad(set_to_none=False)
        loss_of(problem.model, problem.own_rows(step)).backward()
        manager.allreduce(bucket).wait()
        optimizer.step()
        if manager.current_step() > step:
            yield None if rank else workers - manager.num_participants()


def time_steps(way: Callable[..., Loop], problem: Problem, steps: int) -> None:
    result = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Gloo prints a greeting
    medians: dict[str, float] = {}
    loop = way(problem, lambda: "step" in medians)
    for name in ("step", "exchange"):
        times = [time.perf_counter() for _ in itertools.islice(loop, WARM_UP_STEPS + steps + 1)]
        seconds = [end - start for start, end in zip(times, times[1:])][WARM_UP_STEPS:]
        medians[name] = statistics.median(seconds)
    print(json.dumps(medians), file=result, flush=True)


def note_steps(way: Callable[..., Loop], problem: Problem) -> None:
    log = Path(os.environ["STEP_LOG"])
    if "RANK" in os.environ:
        log.with_name(f"pid-{os.environ['RANK']}").write_text(str(os.getpid()))
    with log.open("a", buffering=1) as lines:
        for number, generation in enumerate(way(problem, lambda: False)):
            if generation is not None:
                print(time.time(), number, generation, file=lines)


if __name__ == "__main__":
    torch.set_num_threads(1)
    chosen = {"treadle": on_treadle, "ddp": on_ddp, "torchft": on_torchft}[sys.argv[1]]
    sized = Problem(int(sys.argv[2]), int(sys.argv[3]))
    time_steps(chosen, sized, int(sys.argv[4])) if sys.argv[4:] else note_steps(chosen, sized)
