"""Recording in a coroutine lets the event loop run."""

import asyncio
import fcntl
import pathlib

import pytest

import stepseal


@pytest.fixture(params=["folder", "server"])
def any_log(request, log, command):
    if request.param == "folder":
        return log
    return stepseal.connect(
        request.getfixturevalue("url"), command("token", "create", "--role", "append,audit")
    )


def test_the_loop_runs_while_a_commit_waits_and_the_result_comes_after_it(any_log):
    first = any_log.append("first").index

    async def in_transaction():
        async with any_log.transaction():
            any_log.append("in a transaction")

    async def main():
        with pathlib.Path(".stepseal/lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            calls = [any_log.step(asyncio.sleep)(0), any_log.append_async("appended"), in_transaction()]
            tasks = [asyncio.create_task(call) for call in calls]
            await asyncio.sleep(0.05)
            tasks[1].cancel()
            done, _ = await asyncio.wait(tasks, timeout=0.05)
            assert not done
        await asyncio.wait(tasks)

    asyncio.run(main())
    assert len(any_log.nodes()[first:]) == 4


def test_concurrent_steps_each_get_their_own_outcome(any_log):
    async def record(number):
        async with any_log.run(f"run {number}"):
            await any_log.append_async("first", output=number)
            return await any_log.append_async("second", parents=["nothing"] if number % 10 == 3 else None)

    async def main():
        return await asyncio.gather(*map(record, range(50)), return_exceptions=True)

    for number, outcome in enumerate(asyncio.run(main())):
        if number % 10 == 3:
            assert isinstance(outcome, stepseal.InputError)
        else:
            assert any_log.node(any_log.node(outcome).parents[0]).output == number


def test_a_step_that_is_cancelled_during_its_commit_is_cancelled_in_a_replay_too(log):
    @log.step
    async def work():
        asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)

    async def main():
        with pytest.raises(asyncio.CancelledError):
            await work()
        log.append("next")

    async def replayed():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(work(), 0.01)

    asyncio.run(main())
    assert [step.kind for step in log.trace("main")] == ["tool_call", "undelivered", "next"]
    with log.replay("main"):
        asyncio.run(replayed())
