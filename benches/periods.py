"""Show the time and memory of making and checking bundles, against an audit of the same log.

Give it a file of nodes, one on each line. It needs Linux, and for 10 million nodes 8 GB of temporary space.
"""

import statistics
import subprocess
from pathlib import Path

from harness import report
from scale import watched

ROUNDS = 3


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    log: list[str | Path] = [stepseal, "--log", scratch / "log"]
    watched(*log, "append", "--no-compact", nodes)
    key = subprocess.run([*log, "key"], capture_output=True, text=True, check=True).stdout.strip()
    bundle = scratch / "bundle"
    kinds = {
        "period": ["--period", ".."],
        "period, all revealed": ["--period", "..", "--reveal", "input,output,meta"],
    }
    result: dict[str, float] = {}
    for kind, arguments in kinds.items():
        making, result[f"{kind}: MiB to make"] = watched(*log, "bundle", *arguments, "-o", bundle)
        rounds = [
            (watched(*log, "verify")[0], *watched(stepseal, "verify", bundle, "--key", key))
            for _ in range(ROUNDS)
        ]
        audit = statistics.median(audit for audit, _, _ in rounds)
        result[f"{kind}: MiB to check"] = max(peak for _, _, peak in rounds)
        result[f"{kind}: time to make / audit"] = making / audit
        result[f"{kind}: time to check / audit"] = statistics.median(own / audit for audit, own, _ in rounds)
        result[f"{kind}: MB"] = bundle.stat().st_size // 1_000_000
        bundle.unlink()
    return result


if __name__ == "__main__":
    report(__doc__, measure)
