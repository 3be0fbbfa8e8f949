"""Run ten years of a nightly archive job, and compact thirty nights of chats.

Give it a file of nodes as `workload.py chat` writes. It needs the faketime library.
"""

import json
import os
import random
import resource
import subprocess
import time
from datetime import datetime, timedelta
from pathlib import Path

from harness import report, seconds

NIGHTS = int(os.environ.get("NIGHTS", 3650))
COMMANDS_A_DAY = 20
NIGHTS_BETWEEN_ERASURES = 30
RETENTION = os.environ.get("RETENTION", "365d")
WINDOW = 100
PIECES = 30
OPEN_FILES = 256


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


class Years:
    """A log whose commands each see a chosen time, and the count of what its archive was sent."""

    def __init__(self, stepseal: Path, scratch: Path) -> None:
        self.stepseal, self.log, self.archive = stepseal, scratch / "years", scratch / "archive"
        self.now = datetime(2027, 1, 1)
        self.uploaded = 0
        preload = subprocess.run(
            ["faketime", "now", "printenv", "LD_PRELOAD"], capture_output=True, check=True
        )
        self.environment = os.environ | {"LD_PRELOAD": preload.stdout.decode().strip(), "TZ": "UTC"}

    def run(self, *words: str | Path, given: str = "") -> str:
        self.now += timedelta(seconds=1)
        environment = self.environment | {"FAKETIME": f"@{self.now}", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
        command = [self.stepseal, "--log", self.log, *words]
        ran = subprocess.run(command, input=given, env=environment, capture_output=True, text=True)
        if ran.returncode:
            raise RuntimeError(f"{command} failed on {self.now}: {ran.stderr}")
        return ran.stdout

    def archive_with(self, *options: str | Path) -> float:
        """Run `archive`, count its uploads, and return its time."""
        start = time.perf_counter()
        self.uploaded += json.loads(self.run("archive", "--json", *options))["sent_bytes"]
        return time.perf_counter() - start

    def erase_with(self, *words: str) -> float:
        """Run an erasure, count the objects that it adds, and return its time."""
        before = set(self.archive.iterdir())
        start = time.perf_counter()
        self.run(*words, "--yes")
        elapsed = time.perf_counter() - start
        self.uploaded += sum(new.stat().st_size for new in set(self.archive.iterdir()) - before)
        return elapsed


def ten_years(stepseal: Path, scratch: Path) -> dict[str, float]:
    years = Years(stepseal, scratch)
    dice = random.Random(0)
    years.run("init")
    years.run("config", "retain", RETENTION)
    years.archive_with(years.archive)
    days, jobs = [], []
    for night in range(NIGHTS):
        midnight = years.now.replace(hour=0, minute=0, second=0) + timedelta(days=1)
        start = time.perf_counter()
        for number in range(COMMANDS_A_DAY):
            years.now = midnight + timedelta(hours=8, minutes=30 * number, seconds=dice.randrange(1000))
            order = dice.randrange(10**6)
            step = {
                "kind": "tool_call",
                "run": f"day-{night}",
                "name": "get_order",
                "input": {"order": order},
            }
            years.run("append", given=json.dumps(step | {"output": f"Order {order} has shipped."}))
        days.append(time.perf_counter() - start)

        years.now = midnight + timedelta(hours=23)
        job = years.erase_with("prune", "--older-than", RETENTION)
        if night % NIGHTS_BETWEEN_ERASURES == NIGHTS_BETWEEN_ERASURES - 1:
            run = f"day-{night - dice.randrange(min(night, 300))}"
            job += years.erase_with("erase", "--run", run, "--reason", "request", "--despite-retention")
        job += years.archive_with()
        job += years.archive_with("--older-than", "30d", "--evict")
        jobs.append(job)

    nodes = json.loads(years.run("verify", "--deep", "--json"))["nodes"]
    whole = [day + job for day, job in zip(days, jobs, strict=True)]
    return {
        "a day's commands and its job, last 100 over first 100": sum(whole[-WINDOW:]) / sum(whole[:WINDOW]),
        "the job alone, last 100 over first 100": sum(jobs[-WINDOW:]) / sum(jobs[:WINDOW]),
        "ms of the job alone, in the last 100": 1000 * sum(jobs[-WINDOW:]) / WINDOW,
        "objects in the archive": len(list(years.archive.iterdir())),
        "local bytes a node": size_of(years.log) / nodes,
        "all uploads over the archive's size": years.uploaded / size_of(years.archive),
    }


def nightly_pieces(stepseal: Path, nodes: Path, scratch: Path) -> float:
    """Return the size of a log's segments if it is compacted after each piece, over that if only once."""
    lines = nodes.read_text().splitlines(keepends=True)
    piece = scratch / "piece.jsonl"
    for night in range(PIECES):
        piece.write_text("".join(lines[len(lines) * night // PIECES : len(lines) * (night + 1) // PIECES]))
        seconds(stepseal, "--log", scratch / "nightly", "append", piece)
        seconds(stepseal, "--log", scratch / "nightly", "compact", "--all")
    seconds(stepseal, "--log", scratch / "once", "append", nodes)
    seconds(stepseal, "--log", scratch / "once", "compact", "--all")
    return size_of(scratch / "nightly/segments") / size_of(scratch / "once/segments")


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    pieces = {"size of 30 nightly pieces, over all at once": nightly_pieces(stepseal, nodes, scratch)}
    return pieces | ten_years(stepseal, scratch)


if __name__ == "__main__":
    report(__doc__, measure)
