"""Compare compaction with `zstd -3` on the same JSON Lines, and reading one cold node with its whole segment.

It needs Linux and the zstd command.
"""

import os
import resource
import shutil
import statistics
import subprocess
from pathlib import Path

from harness import report, seconds

ROUNDS = 5


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    cold, packed = scratch / "cold", scratch / "nodes.zst"
    ratios = []
    for _ in range(ROUNDS):
        shutil.rmtree(cold, ignore_errors=True)
        seconds(stepseal, "--log", cold, "append", "--no-compact", nodes)
        os.sync()
        ours = seconds(stepseal, "--log", cold, "compact", "--all", "--json")
        ratios.append(ours / seconds("zstd", "-3", "--quiet", "--force", nodes, "-o", packed))
    stored = sum(file.stat().st_size for file in cold.rglob("*") if file.is_file())

    first, second = sorted((cold / "segments").iterdir())[:2]
    count = int(second.stem)
    one = statistics.median(
        seconds(stepseal, "--log", cold, "show", f"@{n * count // 50}") for n in range(50)
    )
    key = subprocess.check_output([stepseal, "--log", cold, "key"], text=True).strip()
    export = statistics.median(seconds(stepseal, "export", first) for _ in range(ROUNDS))
    verify = statistics.median(seconds(stepseal, "verify", first, "--key", key) for _ in range(ROUNDS))
    return {
        "size of the whole log / zstd": stored / packed.stat().st_size,
        "time of compacting / zstd": statistics.median(ratios),
        "MiB resident in any command": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10,
        "time of exporting a segment / showing one of its nodes": export / one,
        "time of verifying that segment / showing that node": verify / one,
    }


if __name__ == "__main__":
    report(__doc__, measure)
