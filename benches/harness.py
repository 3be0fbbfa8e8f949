"""What the benchmarks of whole commands have in common."""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path


def seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    ran = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if ran.returncode:
        raise RuntimeError(f"{command} failed: {ran.stderr}")
    return time.perf_counter() - start


def writing(*command: str | Path) -> float:
    """The seconds of a command that writes, once the disk has nothing else to do."""
    os.sync()
    return seconds(*command)


def reading(*command: str | Path) -> float:
    """The better of two times, so that the command reads from the page cache."""
    return min(seconds(*command) for _ in range(2))


def medians(rounds: int, scratch: Path, one_round: Callable[[Path], dict[str, float]]) -> dict[str, float]:
    """The median of each figure over some rounds, each of which gets an empty folder."""
    results = []
    for _ in range(rounds):
        folder = scratch / "round"
        folder.mkdir()
        results.append(one_round(folder))
        shutil.rmtree(folder)
    return {name: statistics.median(figures[name] for figures in results) for name in results[0]}


def report(description: str, measure: Callable[[Path, Path, Path], dict[str, float]]) -> None:
    """Print the figures that `measure` gets from the binary, the file of nodes and a scratch folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("stepseal", type=Path)
    parser.add_argument("nodes", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STEPSEAL_KEY_DIR"] = str(Path(scratch) / "keys")
        for name, figure in measure(args.stepseal.resolve(), args.nodes, Path(scratch)).items():
            print(f"{figure:10.2f}  {name}")
