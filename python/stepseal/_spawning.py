"""Tracking when tasks, threads and pool jobs start, and when they are waited for."""

import asyncio
import concurrent.futures
import functools
import threading
from collections.abc import Callable
from typing import Any

from ._flow import flows, this_thread


class _Job:
    """Work that another thread is to run. It has a strand in each open log."""

    def __init__(self, pool: object = None) -> None:
        self.is_awaited, self.pool = False, pool
        self.strands = [(flow, flow.spawn(flow.current(), self)) for flow in list(flows)]

    def run(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        outer, this_thread.job = this_thread.job, self
        try:
            return work(*args, **kwargs)
        finally:
            this_thread.job = outer
            for flow, strand in self.strands:
                flow.end(strand, lambda: self.is_awaited or hasattr(self.pool, "_stepseal_is_drained"))
            self.strands = []


@functools.cache
def follow_spawning() -> None:
    """Wraps the ways in which Python starts concurrent work, and those in which it waits for threads.

    Context variables alone neither reach a pool's threads nor tell a task's children from its siblings.
    """
    pool, loop, thread = concurrent.futures.ThreadPoolExecutor, asyncio.BaseEventLoop, threading.Thread
    # Programs import `wait` and `as_completed` by name, so those cannot be wrapped, but both use this class.
    several = concurrent.futures._base._AcquireFutures

    def create_task(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        parents = [(flow, flow.current()) for flow in list(flows)]
        task = original(*args, **kwargs)
        for flow, parent in parents:
            # An eager task has begun already.
            if task not in flow.spawned:
                flow.spawn(parent, task)
        return task

    def submit(original: Any, executor: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        job = _Job(executor)
        future = original(executor, job.run, work, *args, **kwargs)
        future._stepseal_job = job
        return future

    def start(original: Any, started: Any) -> Any:
        started._stepseal_job, run = _Job(), started.run

        def run_as_job() -> None:
            del started.run
            started._stepseal_job.run(run)

        started.run = run_as_job
        return original(started)

    def wait(original: Any, awaited: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(awaited, *args, **kwargs)
        finally:
            for one in awaited.futures if type(awaited) is several else [awaited]:
                if job := getattr(one, "_stepseal_job", None):
                    job.is_awaited = True

    def shutdown(original: Any, executor: Any, /, *args: Any, **kwargs: Any) -> None:
        original(executor, *args, **kwargs)
        executor._stepseal_is_drained = True

    _wrap(loop, "create_task", create_task)
    _wrap(pool, "submit", submit)
    _wrap(thread, "start", start)
    _wrap(concurrent.futures.Future, "result", wait)
    _wrap(several, "__enter__", wait)
    _wrap(pool, "shutdown", shutdown)
    _wrap(thread, "join", wait)


def _wrap(cls: type, name: str, around: Callable[..., Any]) -> None:
    original = getattr(cls, name)
    setattr(cls, name, functools.wraps(original)(lambda *args, **kwargs: around(original, *args, **kwargs)))
