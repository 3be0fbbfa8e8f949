import concurrent.futures
import fcntl
import multiprocessing
import pathlib
import threading

import pytest

import stepseal


def record(log, run, count=25):
    with (log := log or stepseal.open()).run(run):
        for number in range(count):
            log.step(abs)(number)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_start_while_threads_write(log, method):
    start = multiprocessing.get_context(method).Process
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        busy = [pool.submit(record, log, f"thread {n}", 200) for n in range(4)]
        children = [start(target=record, args=[method == "fork" and log, f"child {n}"]) for n in range(4)]
        for child in children:
            child.start()
        for child in children:
            child.join(60)
    assert [child.exitcode for child in children] == [0] * 4 and not any(one.exception() for one in busy)
    assert sorted(run.nodes for run in log.runs()) == [25] * 4 + [200] * 4
    assert "900 nodes" in log.verify().summary


def test_other_threads_run_while_a_write_waits(log):
    log.append("first")
    with pathlib.Path(".stepseal/lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        writer = threading.Thread(target=log.append, args=["second"])
        writer.start()
        writer.join(0.2)
        assert writer.is_alive()
    writer.join()
    assert log.node("main").kind == "second"


def test_a_receipt_outlives_a_kill_and_an_ordinary_end_seals(log, python, command):
    id = python("-c", "import os, stepseal; print(stepseal.open().append('a').id, flush=True); os._exit(0)")
    assert log.node(id).kind == "a"
    python("-c", "import stepseal; log = stepseal.open(); log.append('b')")
    assert command("checkpoint").splitlines()[1] == "2"


def test_a_failed_write_is_raised_and_the_next_recovers(log, python):
    program = """
import resource, stepseal
log = stepseal.open()
log.append("first")
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
try:
    log.step(bytes, name="large")(8 << 20)
except stepseal.StorageError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
log.append("second")
"""
    assert "File too large" in python("-c", program)
    assert [step.kind for step in log.trace("main")] == ["first", "second"] and log.verify()
