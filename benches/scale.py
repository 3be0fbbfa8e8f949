"""Show how cost grows with the log: time and anonymous memory of `append`, and time of `show` and `prove`.

Give it a file of at least 10 million nodes, one on each line.
It needs Linux, and 5 GB in the temporary folder.
"""

import json
import os
import shutil
import statistics
import subprocess
import time
from itertools import islice
from pathlib import Path

from harness import report, seconds

SMALL, MEDIUM, LARGE = 1_000, 1_000_000, 10_000_000
ROUNDS = 5


def anonymous_kib(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith("RssAnon:")), 0)


def watched(*command: str | Path) -> tuple[float, int]:
    """The seconds that a command takes, and its peak anonymous memory in MiB."""
    os.sync()
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, anonymous_kib(process.pid))
            time.sleep(0.005)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak >> 10


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    result, keys = {}, {}
    for size in (SMALL, MEDIUM, LARGE):
        head = scratch / f"{size}.jsonl"
        with nodes.open("rb") as source, head.open("wb") as out:
            out.writelines(islice(source, size))
        with head.open("rb") as lines:
            keys[size] = [json.loads(line)["key"] for line in islice(lines, 0, None, size // 100)]

    def append(size: int) -> tuple[float, int]:
        log = scratch / str(size)
        shutil.rmtree(log, ignore_errors=True)
        took, peak = watched(stepseal, "--log", log, "append", "--no-compact", scratch / f"{size}.jsonl")
        return took / size, peak

    append(SMALL)
    rounds = [(append(MEDIUM), append(LARGE)) for _ in range(ROUNDS)]
    result["append: MiB at 10M"] = float(max(peak for _, (_, peak) in rounds))
    result["append: cost of a node, 10M / 1M"] = statistics.median(
        large / medium for (medium, _), (large, _) in rounds
    )
    result["verify: MiB at 10M"] = watched(stepseal, "--log", scratch / str(LARGE), "verify")[1]
    for verb in ("show", "prove"):
        # In turns, so that a drift in the machine's speed touches both alike.
        pairs = [
            [seconds(stepseal, "--log", scratch / str(size), verb, keys[size][n]) for size in (SMALL, LARGE)]
            for n in range(100)
        ]
        result[f"{verb}: time, 10M / 1,000"] = statistics.median(large / small for small, large in pairs)
    return result


if __name__ == "__main__":
    report(__doc__, measure)
