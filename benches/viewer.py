"""Compare the time of each of the viewer's pages in a long log with the same in one of 100,000 nodes."""

import contextlib
import http.client
import itertools
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from harness import report, seconds

SMALL, RUN_STEPS, LONG_RUN_STEPS, ROUNDS = 100_000, 100, 10_000, 31
VIEWS = [
    "",
    "runs",
    "runs?status=error",
    "runs?text=absent",
    "run?name=run7&step=750",
    "run?name=long",
    "step?node=@750",
    "compare?a=run7&b=run8",
    "pages",
    "page?path=notes.md",
    "proof?node=750&payloads=true",
]


def build(stepseal: Path, nodes: Path, log: Path, count: int | None) -> None:
    """The file's payloads in short runs, after which come a long run and a page."""
    append = [str(stepseal), "--log", str(log), "append", "--no-compact"]
    with (
        nodes.open() as lines,
        subprocess.Popen(append, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process,
    ):
        assert process.stdin
        step = json.loads(next(lines))
        rest = json.dumps({name: step[name] for name in ("kind", "input", "output") if name in step})[1:]
        total = count or 1 + sum(1 for _ in lines)
        runs = itertools.chain((f"run{n // RUN_STEPS}" for n in range(total)), ["long"] * LONG_RUN_STEPS)
        process.stdin.writelines(f'{{"run": "{run}", {rest}\n' for run in runs)
    seconds(stepseal, "--log", log, "page", "put", "notes.md", __file__, "--no-compact")


@contextlib.contextmanager
def viewing(stepseal: Path, log: Path) -> Iterator[Callable[[str], float]]:
    with subprocess.Popen(
        [stepseal, "--log", log, "ui"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        assert process.stdout
        link = urlsplit(process.stdout.readline().strip())
        connection = http.client.HTTPConnection(link.netloc)

        def load(view: str) -> float:
            start = time.perf_counter()
            connection.request("GET", f"/ui/{view}", headers={"Authorization": f"Bearer {link.query[5:]}"})
            response = connection.getresponse()
            assert response.read() and response.status == 200, view
            return time.perf_counter() - start

        try:
            yield load
        finally:
            process.terminate()


def measure(stepseal: Path, nodes: Path, scratch: Path) -> dict[str, float]:
    for name, count in [("small", SMALL), ("large", None)]:
        build(stepseal, nodes, scratch / name, count)
    figures = {}
    with viewing(stepseal, scratch / "small") as small, viewing(stepseal, scratch / "large") as large:
        for view in VIEWS:
            times = [
                statistics.median(side)
                for side in zip(*((small(view), large(view)) for _ in range(ROUNDS)), strict=True)
            ]
            figures[f"/ui/{view}, large / small ({1000 * times[1]:.1f} ms)"] = times[1] / times[0]
    return figures


if __name__ == "__main__":
    report(__doc__, measure)
