"""Time `promote --from` in a current replica, at 10 million nodes and at 100,000.

Give it a file of at least 10 million nodes, one on each line. It needs 8 GB in the temporary folder.
"""

import statistics
import subprocess
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from harness import report, seconds

SMALL, LARGE = 100_000, 10_000_000
ROUNDS = 9


def takeovers(stepseal: Path, nodes: Path, folder: Path) -> Iterator[float]:
    """Make a log with a standby store and a replica, and yield the seconds of each change of their roles."""
    primary, replica, store = folder / "a", folder / "b", folder / "standby"
    seconds(stepseal, "--log", primary, "append", nodes)
    seconds(stepseal, "--log", primary, "config", "standby", store)
    key = subprocess.check_output([stepseal, "--log", primary, "key"], text=True).strip()
    seconds(stepseal, "clone", primary, replica, "--key", key)
    while True:
        seconds(stepseal, "--log", primary, "tag", "latest", "@1")
        seconds(stepseal, "--log", replica, "pull", primary)
        yield seconds(stepseal, "--log", replica, "promote", "--from", store, "--yes")
        primary, replica = replica, primary
        seconds(stepseal, "--log", replica, "pull", primary, "--set-aside", folder / "unsigned.jsonl")


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    timers = []
    for size in (SMALL, LARGE):
        head = scratch / f"{size}.jsonl"
        with nodes.open("rb") as source, head.open("wb") as out:
            out.writelines(islice(source, size))
        timers.append(takeovers(stepseal, head, scratch / str(size)))
    pairs = list(islice(zip(*timers, strict=True), ROUNDS))
    return {
        "takeover: time, 10M / 100,000": statistics.median(large / small for small, large in pairs),
        "takeover: ms at 10M": 1000 * statistics.median(large for _, large in pairs),
    }


if __name__ == "__main__":
    report(__doc__, measure)
