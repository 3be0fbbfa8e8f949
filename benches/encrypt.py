"""Compare a durable bulk append to an encrypted log with the same to a plain one."""

import os
import shutil
import statistics
from pathlib import Path

from harness import report, seconds

ROUNDS = 7


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    def append(*options: str) -> float:
        log = scratch / "log"
        shutil.rmtree(log, ignore_errors=True)
        seconds(stepseal, "--log", log, "init", *options)
        os.sync()
        return seconds(stepseal, "--log", log, "append", "--no-compact", nodes)

    return {
        "speed of appending, encrypted / plain": statistics.median(
            append() / append("--encrypt") for _ in range(ROUNDS)
        )
    }


if __name__ == "__main__":
    report(__doc__, measure)
