"""Each step goes in the run of the block that caused it, whatever runs it."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import itertools
import random
import sys
import threading
import types

import anyio
import fastapi
import pytest
import trio
import uvloop
from fastapi.testclient import TestClient

import stepseal


def eagerly(main):
    async def eager():
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
        await main()

    asyncio.run(eager())


LOOPS = {
    "asyncio": lambda main: asyncio.run(main()),
    "uvloop": lambda main: uvloop.run(main()),
    "trio": trio.run,
} | ({"eager": eagerly} if sys.version_info >= (3, 12) else {})


@pytest.fixture(params=LOOPS)
def run_loop(request):
    return LOOPS[request.param]


class Program:
    """A random tree of tasks, threads and pools, each leaf of which records the run that it belongs in."""

    def __init__(self, log, pool, has_asyncio):
        self.pool = pool
        self.ways = ["step", "async step", "in turn", "task group", "anyio thread", "pool", "thread"]
        self.ways += ["gather", "to_thread", "executor", "task", "callback"] if has_asyncio else []
        self.step = log.step(lambda run, path: None, name="step")
        self.async_step = log.step(self.pause, name="step")
        self.paths = []

    async def pause(self, run, path):
        await anyio.lowlevel.checkpoint()

    def leaf(self, run, path):
        self.paths.append((run, path))
        self.step(run, path)

    def in_thread(self, run, path):
        thread = threading.Thread(target=self.leaf, args=[run, path])
        thread.start()
        thread.join()

    async def work(self, run, path):
        way = random.Random(run + path).choice(self.ways if len(path) < 4 else self.ways[:2])
        first, second = path + "a", path + "b"
        match way:
            case "step":
                self.leaf(run, path)
            case "async step":
                self.paths.append((run, path))
                await self.async_step(run, path)
            case "in turn":
                await self.work(run, first)
                await self.work(run, second)
            case "task group":
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self.work, run, first)
                    tasks.start_soon(self.work, run, second)
            case "anyio thread":
                await anyio.to_thread.run_sync(self.leaf, run, path)
            case "pool":
                await anyio.to_thread.run_sync(self.pool.submit(self.leaf, run, path).result)
            case "thread":
                await anyio.to_thread.run_sync(self.in_thread, run, path)
            case "gather":
                await asyncio.gather(self.work(run, first), self.work(run, second))
            case "to_thread":
                await asyncio.to_thread(self.leaf, run, path)
            case "executor":
                await asyncio.get_running_loop().run_in_executor(self.pool, self.leaf, run, path)
            case "task":
                await asyncio.Task(self.work(run, first))
            case "callback":
                asyncio.get_running_loop().call_soon(self.leaf, run, path)
                await asyncio.sleep(0)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("loop", LOOPS)
def test_any_mix_of_tasks_threads_and_pools_keeps_each_step_in_its_run_and_among_its_causes(log, loop, seed):
    runs = [f"{seed}/{number}" for number in range(6)]

    async def serve(block, runs):
        for run in runs:
            async with block(run):
                for path in "xyz":
                    await program.work(run, path)
                await program.async_step(run, "last")

    async def main(block):
        async with anyio.create_task_group() as tasks:
            for start in range(3):
                tasks.start_soon(serve, block, runs[start::3])

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        program = Program(log, pool, has_asyncio=loop != "trio")
        LOOPS[loop](lambda: main(log.run))
        recorded = log.nodes()
        assert sorted((step.run, step.input["path"]) for step in recorded) == sorted(
            program.paths + [(run, "last") for run in runs]
        )
        for run in runs:
            assert {step.id for step in log.trace(run)} == {step.id for step in log.nodes(run)}
        LOOPS[loop](lambda: main(log.replay))
    assert log.nodes() == recorded


def test_concurrent_tasks_are_siblings_on_every_loop(log, causes, run_loop):
    tool = log.hook(lambda name: None)

    async def branch(name):
        tool(name)
        await anyio.lowlevel.checkpoint()
        tool(name * 2)

    async def main():
        tool("plan")
        if run_loop is trio.run:
            async with trio.open_nursery() as tasks:
                for name in "ab":
                    tasks.start_soon(branch, name)
        else:
            await asyncio.gather(*map(branch, "ab"))
        tool("answer")

    with log.run("trip"):
        run_loop(main)
    assert causes("trip") == {
        "plan": set(),
        "a": {"plan"},
        "b": {"plan"},
        "aa": {"a"},
        "bb": {"b"},
        "answer": {"aa", "bb"},
    }


def test_three_users_served_in_turn_by_fastapi_stay_in_three_runs(log):
    app, refunded = fastapi.FastAPI(), []
    refund = log.step(refunded.append, name="refund")

    async def in_run(user: str, block: str):
        async with getattr(log, block)(user):
            yield

    @app.get("/{block}/{user}", dependencies=[fastapi.Depends(in_run)])
    def handle(user: str):
        refund(user)

    users = ["alice", "bob", "carol"]
    with TestClient(app) as client:
        for block in ["run", "replay"]:
            assert [client.get(f"/{block}/{user}").status_code for user in users] == [200] * 3
    assert [(step.run, *step.input.values(), step.parents) for step in log.nodes()] == [
        (user, user, []) for user in users
    ]
    assert refunded == users


def test_work_that_outlives_a_block_is_no_longer_in_its_run(log, causes):
    async def main():
        gate = asyncio.Event()

        @log.step
        async def begun():
            await gate.wait()
            log.append("within")

        async def straggler():
            await begun()
            log.append("after")

        with log.run("alice"):
            task = asyncio.create_task(straggler())
            context = contextvars.copy_context()
            await asyncio.sleep(0)
        gate.set()
        await task
        context.run(log.append, "in a copied context")

    with pytest.warns(match="outlived its run's block"):
        asyncio.run(main())
    assert causes("alice").keys() == {"within", "begun"}
    assert causes("main") == {"after": set(), "in a copied context": set()}


def test_work_that_outlives_a_replay_does_not_run(log):
    sent = []
    send = log.step(sent.append)
    send("first")
    with log.replay("main"):
        context = contextvars.copy_context()
    with pytest.raises(stepseal.ReplayError, match="has ended"):
        context.run(send, "second")
    assert sent == ["first"]


def test_greenlets_are_in_the_run_that_spawned_them(python, causes):
    program = """
from gevent import monkey
monkey.patch_all()
import gevent, stepseal
log = stepseal.open()
tool = log.hook(lambda name: gevent.sleep(0.001))

def serve(user):
    with log.run(user):
        gevent.joinall([gevent.spawn(tool, user + name) for name in "12"])
        tool(user)

gevent.joinall([gevent.spawn(serve, user) for user in "ab"], raise_error=True)
"""
    python("-c", program)
    for user in "ab":
        assert causes(user) == {user + "1": set(), user + "2": set(), user: {user + "1", user + "2"}}


def test_without_patching_nothing_is_wrapped_and_the_context_still_decides(python, causes):
    program = """
import asyncio, concurrent.futures, threading, stepseal
def functions():
    return [threading.Thread.start, asyncio.BaseEventLoop.create_task, concurrent.futures.Future.result]
before = functions()
log = stepseal.open(patch=False)
tool = log.step(lambda: asyncio.sleep(0), name="tool")

async def serve(user):
    with log.run(user):
        await asyncio.gather(tool(), asyncio.to_thread(log.append, "thread"))
        log.append("answer")

async def main():
    await asyncio.gather(serve("alice"), serve("bob"))

asyncio.run(main())
assert functions() == before
log.close()
for user in ["alice", "bob"]:
    assert len(log.trace(user)) == len(log.nodes(user)) == 3
"""
    python("-c", program)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Python 3.14 brought pools of interpreters")
def test_a_pool_of_interpreters_still_works(log):
    with log.run("trip"), concurrent.futures.InterpreterPoolExecutor(1) as pool:
        assert pool.submit(abs, -1).result() == 1


def test_a_generator_is_in_the_run_in_which_it_was_called(log):
    class Agent:
        @log.step
        def answer(self):
            ran.append(log.append("within"))
            yield "word"

    ran = []
    with log.run("alice"):
        stream = Agent().answer()
    with log.run("bob"):
        assert list(stream) == ["word"]
    with log.replay("alice"):
        stream = Agent().answer()
    with pytest.raises(stepseal.ReplayError, match="has ended"):
        next(stream)
    assert [step.run for step in log.nodes()] == ["alice", "alice"] and len(ran) == 1


def test_a_block_that_a_helper_opens_in_a_generator_keeps_its_steps(log):
    @contextlib.contextmanager
    def as_user(user):
        with log.run(user):
            yield

    def stream(user):
        with as_user(user):
            yield log.append(user)
            yield log.append(user)

    list(itertools.zip_longest(stream("alice"), stream("bob")))
    assert [step.run for step in log.nodes()] == [step.kind for step in log.nodes()] == ["alice", "bob"] * 2


def test_collecting_an_abandoned_call_does_not_move_another_user_into_its_run(log):
    @types.coroutine
    def pause():
        yield

    @log.step
    async def hang():
        await pause()

    def as_bob():
        with log.run("bob"):
            abandoned.close()
            log.append("after")

    with log.run("alice"):
        contextvars.copy_context().run((abandoned := hang()).send, None)
        contextvars.Context().run(as_bob)
    assert [step.kind for step in log.nodes("bob")] == ["after"]


def test_two_objects_for_one_log_share_their_blocks(log):
    other, ran = stepseal.open(), []
    tool = other.step(ran.append)
    for block in [log.record, log.replay]:
        with block("trip"):
            tool("once")
    assert (ran, len(log.nodes("trip", name="append"))) == (["once"], 1)


def test_the_workers_of_a_pool_belong_to_no_run(python, log):
    program = """
import concurrent.futures, multiprocessing, threading, stepseal
log, gate = stepseal.open(), threading.Event()

def work(name):
    log.append(name)

with log.run("alice"), concurrent.futures.ThreadPoolExecutor(1) as threads:
    with multiprocessing.get_context("fork").Pool(1) as processes:
        processes.apply(work, ["in a process"])
    threads.submit(gate.wait).add_done_callback(lambda _: work("in a callback"))
    gate.set()
"""
    python("-c", program)
    assert [step.run for step in log.nodes()] == ["main", "main"]
