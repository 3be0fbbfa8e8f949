"""Compare how many steps a second 200 coroutines record with how many one does, locally and by a server."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time

import stepseal

ROUNDS = 7
MANY = 200
COMMAND = [sys.executable, "-m", "stepseal"]


async def steps_a_second(log: stepseal.Log, coroutines: int, steps_each: int) -> float:
    result = os.urandom(400).hex()

    @log.step
    async def search(query: str) -> dict[str, str]:
        return {"result": result}

    async def agent() -> None:
        async with log.run(os.urandom(8).hex()):
            for _ in range(steps_each):
                await search(os.urandom(100).hex())

    os.sync()
    start = time.perf_counter()
    await asyncio.gather(*(agent() for _ in range(coroutines)))
    return coroutines * steps_each / (time.perf_counter() - start)


async def race(name: str, log: stepseal.Log) -> None:
    rounds = [
        (await steps_a_second(log, MANY, 50), await steps_a_second(log, 1, 1000)) for _ in range(ROUNDS)
    ]
    ratio = statistics.median(many / one for many, one in rounds)
    rate = statistics.median(many for many, _ in rounds)
    print(f"{ratio:10.2f}  {MANY} coroutines over one, {name} ({rate:,.0f} steps a second)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["STEPSEAL_KEY_DIR"] = f"{scratch}/keys"
        with stepseal.open(".stepseal") as log:
            asyncio.run(race("in a folder", log))
        token = subprocess.check_output([*COMMAND, "token", "create", "--role", "append"], text=True)
        with subprocess.Popen(
            [*COMMAND, "serve", "--listen", "0"], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                assert server.stdout
                asyncio.run(race("by a server", stepseal.connect(server.stdout.readline().strip(), token)))
            finally:
                server.terminate()
