"""Race a durable bulk append and a full audit against a hash chain in SQLite, and against commonware-storage.

`stepseal-peers` and `commonware-peer` must be beside the binary. It needs strace, to count the syncs.
"""

from functools import partial
from pathlib import Path

from harness import medians, reading, report, seconds, writing

ROUNDS = 5


def appends(stepseal: Path, nodes: Path, folder: Path) -> dict[str, list[str | Path]]:
    """Each side's command for appending `nodes` to a new store in `folder`."""
    for log in ("default", "hot"):
        seconds(stepseal, "--log", folder / log, "init")
    return {
        "default": [stepseal, "--log", folder / "default", "append", nodes],
        "SQLite": [stepseal.with_name("stepseal-peers"), "chain", "append", folder / "chain", nodes],
        "--no-compact": [stepseal, "--log", folder / "hot", "append", "--no-compact", nodes],
        "commonware": [stepseal.with_name("commonware-peer"), folder / "commonware", nodes],
    }


def one_round(stepseal: Path, nodes: Path, folder: Path) -> dict[str, float]:
    took = {side: writing(*command) for side, command in appends(stepseal, nodes, folder).items()}
    verify = reading(stepseal, "verify", folder / "hot")
    their_verify = reading(stepseal.with_name("stepseal-peers"), "chain", "verify", folder / "chain")
    seconds(stepseal, "--log", folder / "default", "compact", "--all")
    with nodes.open("rb") as lines:
        thousands = sum(1 for _ in lines) / 1000
    return {
        "append: times as fast as SQLite": took["SQLite"] / took["default"],
        "append: thousand nodes a second": thousands / took["default"],
        "append --no-compact: times as fast as SQLite": took["SQLite"] / took["--no-compact"],
        "append --no-compact: times as fast as commonware": took["commonware"] / took["--no-compact"],
        "append --no-compact: thousand nodes a second": thousands / took["--no-compact"],
        "verify, hot: times as fast as SQLite": their_verify / verify,
        "verify, hot: thousand nodes a second": thousands / verify,
        "verify, cold: times as fast as SQLite": their_verify
        / reading(stepseal, "verify", folder / "default"),
    }


def syncs(command: list[str | Path], trace: Path) -> float:
    seconds("strace", "--follow-forks", "--seccomp-bpf", "--trace=fsync,fdatasync", "-o", trace, *command)
    return trace.read_text().count("sync(")


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    figures = medians(ROUNDS, scratch, partial(one_round, stepseal, nodes))
    for side, command in appends(stepseal, nodes, scratch).items():
        figures[f"syncs: {side}"] = syncs(command, scratch / "trace")
    return figures


if __name__ == "__main__":
    report(__doc__, measure)
