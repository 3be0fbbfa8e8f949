"""Show how the history verbs scale with the log, and compare `search` with `zstd -dc | grep`.

Give it a file of at least 10 million nodes, one on each line, in runs of 100 steps that are named run0,
run1 and so on. It needs the zstd command, and 8 GB in the temporary folder.
"""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from harness import report, seconds

SMALL, LARGE = 100_000, 10_000_000
SHAPES: dict[str, Callable[[int], list[int]]] = {
    "a chain": lambda n: [n - 1],
    "diamonds": lambda n: [[n - 1, n - 2], [n - 1], [n - 2]][n % 3],
}
ABSENT = "quokka"


def any_status(*command: str | Path) -> float:
    """As `seconds`, for a command whose status 1 is an answer."""
    start = time.perf_counter()
    status = subprocess.run(
        command, check=False, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ).returncode
    if status > 1:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - start


def walks(stepseal: Path, scratch: Path) -> dict[str, float]:
    result = {}
    for shape, parents in SHAPES.items():
        log = scratch / shape
        steps = (
            {"kind": "x", "key": f"k{n}", "parents": [f"k{p}" for p in parents(n) if n]} for n in range(10**6)
        )
        lines = "".join(json.dumps(step) + "\n" for step in steps)
        subprocess.run(
            [stepseal, "--log", log, "append"], input=lines, text=True, check=True, capture_output=True
        )
        for verb, starts in (("trace", ["@99999", "@999999"]), ("impact", ["@900000", "@0"])):
            pairs = [[seconds(stepseal, "--log", log, verb, start) for start in starts] for _ in range(3)]
            ratio = statistics.median(deep / shallow / 10 for shallow, deep in pairs)
            result[f"{verb} of {shape}: cost of a node, 1M / 100k deep"] = ratio
    return result


def verbs(stepseal: Path, scratch: Path, tier: str) -> dict[str, float]:
    commands: dict[str, Callable[[int], list[str]]] = {
        "log": lambda run: [f"run{run}"],
        "trace": lambda run: [f"run{run}"],
        "impact": lambda run: [f"run{run}/0"],
        "diff": lambda run: [f"run{run}", f"run{run + 20}"],
    }
    result = {}
    for verb, operands in commands.items():
        # In turns, so that a drift in the machine's speed touches both alike.
        pairs = [
            [
                any_status(stepseal, "--log", scratch / str(size), verb, *operands(n * size // 5500))
                for size in (SMALL, LARGE)
            ]
            for n in range(50)
        ]
        result[f"{verb}, {tier}: time, 10M / 100k"] = statistics.median(
            large / small for small, large in pairs
        )

    for ours, theirs in (([], "-Fi"), (["--match-case"], "-F")):
        ratios = [
            any_status("sh", "-c", f'zstd -dc "$0" | grep {theirs} {ABSENT}', scratch / "nodes.zst")
            / any_status(stepseal, "--log", scratch / str(LARGE), "search", ABSENT, *ours)
            for _ in range(3)
        ]
        result[f"search, {tier}: times as fast as zstd -dc | grep {theirs}"] = statistics.median(ratios)
    return result


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    head = scratch / "nodes.jsonl"
    for size in (SMALL, LARGE):
        with nodes.open("rb") as source, head.open("wb") as out:
            out.writelines(islice(source, size))
        seconds(stepseal, "--log", scratch / str(size), "append", "--no-compact", head)
    seconds("zstd", "-3", "--quiet", "--rm", head, "-o", scratch / "nodes.zst")
    result = verbs(stepseal, scratch, "hot")
    for size in (SMALL, LARGE):
        seconds(stepseal, "--log", scratch / str(size), "compact", "--all")
    return result | verbs(stepseal, scratch, "cold") | walks(stepseal, scratch)


if __name__ == "__main__":
    report(__doc__, measure)
