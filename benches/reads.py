"""Time the commands that read a whole log, against `zstd -dc` of the same JSON Lines and against DuckDB.

It needs the zstd command, the duckdb package, and nodes of the workload `steps`.
"""

import importlib
import time
from pathlib import Path

from harness import medians, reading, report, seconds
from workload import WORDS

ROUNDS = 3
COMMANDS = {
    "export": ["export"],
    "export --format csv": ["export", "--format", "csv"],
    "export --format parquet": ["export", "--format", "parquet"],
    "log": ["log"],
    "search for the commonest word": ["search", WORDS[0]],
    "search for an absent word": ["search", "qzxqzxqzx"],
    "stats": ["stats"],
}
duckdb = importlib.import_module("duckdb")


def duckdb_seconds(nodes: Path) -> float:
    """The time of the query alone, without that of starting Python and DuckDB."""
    with duckdb.connect() as database:
        start = time.perf_counter()
        query = "SELECT * FROM read_ndjson(?) WHERE meta.confidence < 0.01"
        database.execute(query, [str(nodes)]).fetchall()
        return time.perf_counter() - start


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    packed = scratch / "nodes.zst"
    seconds("zstd", "-3", "--quiet", nodes, "-o", packed)
    for tier in ("hot", "cold"):
        seconds(stepseal, "--log", scratch / tier, "append", "--no-compact", nodes)
    seconds(stepseal, "--log", scratch / "cold", "compact", "--all")

    def one_round(_: Path) -> dict[str, float]:
        figures = {}
        for tier in ("hot", "cold"):
            log: list[str | Path] = [stepseal, "--log", scratch / tier]
            zstd = reading("zstd", "-dc", packed)
            for name, words in COMMANDS.items():
                figures[f"{name}, {tier}: time / zstd -dc"] = seconds(*log, *words) / zstd
            where = reading(*log, "log", "--where", "meta.confidence<0.01")
            figures[f"log --where, {tier}: times as fast as DuckDB"] = duckdb_seconds(nodes) / where
        return figures

    return medians(ROUNDS, scratch, one_round)


if __name__ == "__main__":
    report(__doc__, measure)
