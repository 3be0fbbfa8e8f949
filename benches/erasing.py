"""Show how an erasure or a hold slows with the number before it, and an erasure with its texts.

Give it a file of about 20 MB of nodes, as `workload.py steps` writes.
"""

import json
import statistics
from collections.abc import Callable
from pathlib import Path

from harness import report, seconds

COUNT = 10_000
EARLY = 100
# Summaries are written in cycles, so the mean is taken over more than one cycle.
WINDOW = 100


def growth(stepseal: Path, scratch: Path, command: Callable[[int], list[str]]) -> float:
    """Return the time of the commands around the 10,000th over that around the 100th, in two logs in turn."""
    nodes = scratch / "tiny.jsonl"
    tiny = ({"kind": "x", "run": f"run{n}", "output": n} for n in range(3 * COUNT))
    nodes.write_text("".join(json.dumps(node) + "\n" for node in tiny))
    logs = {done: scratch / f"{command(0)[0]}-{done}" for done in (COUNT - WINDOW // 2, EARLY - WINDOW // 2)}
    for done, log in logs.items():
        seconds(stepseal, "--log", log, "append", nodes)
        for n in range(done):
            seconds(stepseal, "--log", log, *command(n))
    rounds = [
        [seconds(stepseal, "--log", log, *command(done + n)) for done, log in logs.items()]
        for n in range(WINDOW)
    ]
    late, early = map(sum, zip(*rounds, strict=True))
    return float(late / early)


def many_texts(stepseal: Path, nodes: Path, scratch: Path, last: str) -> float:
    """Return the time of erasing by 1,000 lines over that by one. No line but `last` is in any payload."""
    files = [scratch / "many", scratch / "one"]
    files[0].write_text("".join(f"Person {n * 7919} Example\n" for n in range(999)) + last)
    files[1].write_text(last)
    ratios = []
    for attempt in range(5):
        times = []
        for file in files:
            log = scratch / f"{file.name}-{len(last)}-{attempt}"
            seconds(stepseal, "--log", log, "append", nodes)
            erase = ["erase", "--containing-file", str(file), "--reason", "request", "--yes"]
            times.append(seconds(stepseal, "--log", log, *erase))
        ratios.append(times[0] / times[1])
    return statistics.median(ratios)


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    present = json.loads(nodes.read_text().partition("\n")[0])["output"]["text"][:40].replace("\n", " ")
    why = ["--reason", "request"]
    return {
        "1,000 lines over one, with a match": many_texts(stepseal, nodes, scratch, present),
        "1,000 lines over one, with none": many_texts(stepseal, nodes, scratch, "Nobody Example"),
        "the 10,000th hold over the 100th": growth(stepseal, scratch, lambda n: ["hold", f"run{n}", *why]),
        "the 10,000th erasure over the 100th": growth(
            stepseal, scratch, lambda n: ["erase", f"@{n * 7919 % (3 * COUNT)}", *why, "--yes"]
        ),
    }


if __name__ == "__main__":
    report(__doc__, measure)
