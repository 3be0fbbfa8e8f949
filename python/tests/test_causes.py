import asyncio
import concurrent.futures
import threading

import pytest

import stepseal

FAN = {"plan": set(), "a": {"plan"}, "b": {"plan"}, "c": {"plan"}, "answer": {"a", "b", "c"}}


async def later(tool, name):
    await asyncio.sleep(0)
    tool(name)


async def at_once(tool, name):
    tool(name)


async def gather(tool):
    await asyncio.gather(at_once(tool, "a"), later(tool, "b"), at_once(tool, "c"))


async def group(tool):
    async with asyncio.TaskGroup() as tasks:
        for name in "abc":
            tasks.create_task(later(tool, name))


async def to_thread(tool):
    await asyncio.gather(*(asyncio.to_thread(tool, name) for name in "abc"))


async def executor(tool):
    await asyncio.gather(*(asyncio.get_running_loop().run_in_executor(None, tool, name) for name in "abc"))


async def one_worker(tool):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        list(pool.map(tool, "abc"))


async def threads(tool):
    started = [threading.Thread(target=tool, args=[name]) for name in "abc"]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


@pytest.mark.parametrize("fan_out", [gather, group, to_thread, executor, one_worker, threads])
def test_concurrent_steps_are_siblings_and_the_next_has_them_all(log, causes, fan_out):
    tool = log.hook(lambda name: None)

    async def agent():
        tool("plan")
        await fan_out(tool)
        tool("answer")

    with log.run("trip"):
        asyncio.run(agent())
        tool("after")
    assert causes("trip") == FAN | {"after": {"answer"}}


def test_work_that_is_waited_for_in_turn_is_a_chain(log, causes):
    tool = log.hook(lambda name: None)

    async def agent():
        await asyncio.create_task(later(tool, "b"))
        await asyncio.to_thread(tool, "c")
        await asyncio.to_thread(tool, "d")
        await asyncio.wait_for(later(tool, "e"), 60)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        pool.submit(tool, "z").result()
        pool.submit(tool, "a").result()
    asyncio.run(agent())
    assert causes() == {"z": set(), "a": {"z"}, "b": {"a"}, "c": {"b"}, "d": {"c"}, "e": {"d"}}


def test_nested_steps_are_within_their_caller_and_cause_its_result(log, causes):
    tool = log.hook(lambda name: None)

    @log.step
    def outer():
        tool("one")
        tool("two")

    tool("plan")
    outer()
    tool("answer")
    key = log.nodes(name="outer")[0].key
    assert [step.within for step in log.nodes()] == [None, key, key, None, None]
    assert causes() == {
        "plan": set(),
        "one": {"plan"},
        "two": {"one"},
        "outer": {"plan", "two"},
        "answer": {"outer"},
    }


def test_runs_in_concurrent_tasks_do_not_mix(log, causes):
    tool = log.hook(lambda name: None)

    async def agent(run):
        with log.run(run):
            for step in "12":
                await later(tool, run + step)

    async def both():
        await asyncio.gather(agent("a"), agent("b"))

    asyncio.run(both())
    assert (causes("a"), causes("b")) == ({"a1": set(), "a2": {"a1"}}, {"b1": set(), "b2": {"b1"}})


def test_a_run_goes_on_from_its_head_and_parents_can_be_given(log, causes):
    with log.run("trip"):
        first = log.append("first")
    with stepseal.open() as again, again.run("trip"):
        again.append("second")
        again.step(lambda: None, name="third", parents=[first])()
        again.append("alone", parents=[])
    assert causes() == {"first": set(), "second": {"first"}, "third": {"first"}, "alone": set()}
