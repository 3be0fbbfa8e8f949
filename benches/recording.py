"""Compare recording 1 KB steps from Python with witness-log. Both packages must be installed."""

import importlib
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import stepseal

ROUNDS = 7
Steps = list[tuple[dict[str, str], dict[str, str]]]
witness_log = importlib.import_module("witness_log")


def ours(log: stepseal.Log, steps: Steps) -> None:
    for input, output in steps:
        log.append("tool_call", name="search", input=input, output=output)


def ours_together(log: stepseal.Log, steps: Steps) -> None:
    with log.transaction():
        ours(log, steps)


def theirs(log: Any, steps: Steps) -> None:
    for step in steps:
        theirs_together(log, [step])


def theirs_together(log: Any, steps: Steps) -> None:
    for input, output in steps:
        log.append_result(json.dumps({"name": "search", "input": input, "output": output}).encode())
    log.sync()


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
    print(f"{ratio:10.2f}  times as fast as witness-log, {name} ({each:.0f} µs a step)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["STEPSEAL_KEY_DIR"] = f"{scratch}/keys"
        peer = witness_log.open("journal.jsonl", store_payloads=True)
        with stepseal.open(".stepseal") as log:
            race("one at a time", 1000, partial(ours, log), partial(theirs, peer))
            race("5,000 for one sync", 5000, partial(ours_together, log), partial(theirs_together, peer))
        peer.close()
