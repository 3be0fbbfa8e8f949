"""Compare recording 1 KB steps from Python with Vek. Both packages must be installed."""

import importlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable

import stepseal

ROUNDS = 7
Steps = list[tuple[dict[str, str], dict[str, str]]]
vek = importlib.import_module("vek")


def ours(log: stepseal.Log, steps: Steps) -> None:
    for input, output in steps:
        log.append("tool_call", name="search", input=input, output=output)


def ours_together(log: stepseal.Log, steps: Steps) -> None:
    with log.transaction():
        ours(log, steps)


def theirs(steps: Steps, store: Callable[..., object] = vek.store) -> None:
    for input, output in steps:
        store(tool="search", input=input, output=output)


def theirs_together(steps: Steps) -> None:
    with vek.session() as session:
        theirs(steps, session.store)


def microseconds(count: int, record: Callable[[Steps], None]) -> float:
    steps = [({"query": os.urandom(100).hex()}, {"result": os.urandom(400).hex()}) for _ in range(count)]
    os.sync()
    start = time.perf_counter()
    record(steps)
    return (time.perf_counter() - start) / count * 1e6


def race(name: str, count: int, us: Callable[[Steps], None], them: Callable[[Steps], None]) -> None:
    rounds = [(microseconds(count, us), microseconds(count, them)) for _ in range(ROUNDS)]
    ratio = statistics.median(peer / own for own, peer in rounds)
    each = statistics.median(own for own, _ in rounds)
    print(f"{ratio:10.2f}  times as fast as Vek, {name} ({each:.0f} µs a step)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["STEPSEAL_KEY_DIR"] = f"{scratch}/keys"
        vek.init()
        with stepseal.open(".stepseal") as log:
            race("one at a time", 1000, lambda steps: ours(log, steps), theirs)
            race("in a transaction", 5000, lambda steps: ours_together(log, steps), theirs_together)
