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


def test_rounds_of_a_pool_follow_one_another(log, causes):
    tool = log.hook(lambda name: None)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        concurrent.futures.wait([pool.submit(tool, name) for name in "ab"])
        pool.submit(tool, "c")
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        pool.submit(tool, "d")
    assert causes() == {"a": set(), "b": set(), "c": {"a", "b"}, "d": {"c"}}


def test_a_coroutine_sent_to_an_older_loop_is_part_of_the_run(log, causes):
    tool, loop = log.hook(lambda name: None), asyncio.new_event_loop()
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    with log.run("trip"):
        tool("a")
        asyncio.run_coroutine_threadsafe(later(tool, "b"), loop).result()
        tool("c")
    loop.call_soon_threadsafe(loop.stop), thread.join(), loop.close()
    assert causes("trip") == {"a": set(), "b": {"a"}, "c": {"b"}}


def test_runs_in_generators_that_take_turns_do_not_mix(log, causes):
    def stream(run):
        with log.run(run):
            for step in "12":
                yield log.append(run + step)

    async def streamed():
        with log.run("c"):
            for step in "12":
                yield log.append("c" + step)

    async def consume(items):
        while await asyncio.wait_for(anext(items, None), 60):
            pass

    first, second = stream("a"), stream("b")
    list(zip(first, second, strict=False)), list(second), asyncio.run(consume(streamed()))
    log.append("outside")
    assert [causes(run) for run in "abc"] == [{f"{run}1": set(), f"{run}2": {f"{run}1"}} for run in "abc"]
    assert causes("main") == {"outside": set()}


def test_a_worker_that_outlives_its_run_starts_the_next_afresh(log, causes):
    gate = threading.Event()

    def work():
        gate.wait()
        with log.run("bob"):
            log.append("second")

    with log.run("alice"):
        log.append("first")
        (worker := threading.Thread(target=work)).start()
    gate.set(), worker.join()
    assert causes("bob") == {"second": set()}


def test_a_task_that_hands_its_result_on_before_it_ends_is_a_cause(log, causes):
    tool = log.hook(lambda name: None)

    async def stage(name, results):
        await asyncio.create_task(later(tool, name))
        await results.put(name)
        await asyncio.Event().wait()

    async def agent():
        results, stages = asyncio.Queue(), []
        for name in "ab":
            stages.append(asyncio.create_task(stage(name, results)))
            await results.get()
        tool("answer")

    asyncio.run(agent())
    assert causes() == {"a": set(), "b": {"a"}, "answer": {"b"}}
