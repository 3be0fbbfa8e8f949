"""Race a durable bulk append and a full audit against a hash chain in SQLite, which `stepseal-peers` has."""

import os
import shutil
import statistics
from pathlib import Path

from harness import report, seconds

ROUNDS = 7


def one_round(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    log, database, peer = scratch / "log", scratch / "chain", stepseal.with_name("stepseal-peers")

    def writing(*command: str | Path) -> float:
        os.sync()
        return seconds(*command)

    def reading(*command: str | Path) -> float:
        """The better of two, so that both sides read from the page cache."""
        return min(seconds(*command) for _ in range(2))

    seconds(stepseal, "--log", log, "init")
    append = writing(stepseal, "--log", log, "append", "--no-compact", nodes)
    their_append = writing(peer, "chain", "append", database, nodes)
    verify, their_verify = reading(stepseal, "verify", log), reading(peer, "chain", "verify", database)
    with (scratch / "bytes").open("wb") as same_bytes:
        same_bytes.writelines(file.read_bytes() for file in log.rglob("*") if file.is_file())
    direct = writing(
        "dd", f"if={scratch}/bytes", f"of={scratch}/direct", "bs=4M", "oflag=direct", "conv=fdatasync"
    )
    compact = writing(stepseal, "--log", log, "compact", "--all")
    with nodes.open("rb") as lines:
        thousands = sum(1 for _ in lines) / 1000
    return {
        "append: times as fast as SQLite": their_append / append,
        "append: thousand nodes a second": thousands / append,
        "append and compact: times as fast as SQLite": their_append / (append + compact),
        "append: time / a synced direct write of its bytes": append / direct,
        "verify: times as fast as SQLite": their_verify / verify,
        "verify: thousand nodes a second": thousands / verify,
        "verify, cold: times as fast as SQLite": their_verify / reading(stepseal, "verify", log),
    }


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    rounds = []
    for _ in range(ROUNDS):
        (scratch / "round").mkdir()
        rounds.append(one_round(stepseal, nodes, scratch / "round"))
        shutil.rmtree(scratch / "round")
    return {name: statistics.median(figures[name] for figures in rounds) for name in rounds[0]}


if __name__ == "__main__":
    report(__doc__, measure)
