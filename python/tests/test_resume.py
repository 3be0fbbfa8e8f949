"""Going on with a run after a crash or a failure."""

import asyncio
import collections
import contextlib
import itertools
import json
import pathlib
import subprocess
import sys
import threading

import pytest

import stepseal

# The agent is killed at the point with the given number: before, in or after one of its steps.
AGENT = """
import asyncio, itertools, os, signal, sys
import stepseal

log, points, run = stepseal.open(), itertools.count(), sys.argv[1]

def point():
    if next(points) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

def effect(name):
    with open(f"{run}.effects", "a") as file:
        print(name, file=file)
    point()
    return name.upper()

@log.step
async def book(what):
    await asyncio.sleep(0)
    return effect(what)

@log.step
def notify(text):
    return [log.step(effect)(f"{way} {text}") for way in ("mail", "text")]

async def leg(what):
    booked = await book(what)
    point()
    return booked

async def agent():
    async with log.resume(run):
        point()
        log.append("message", output="Book it.")
        booked = await asyncio.gather(*map(leg, ["flight", "hotel", "car"]))
        log.pages.put(f"{run}.md", str(booked))
        point()
        with log.run(f"{run}/helper"):
            told = notify("done")
            point()
    print(booked, told)

asyncio.run(agent())
"""


def test_an_agent_that_is_killed_at_each_point_resumes_to_the_same_result(log, python):
    pathlib.Path("agent.py").write_text(AGENT)
    expected = python("agent.py", "whole", "-1")
    for point in itertools.count():
        run = f"killed-{point}"
        if subprocess.run([sys.executable, "agent.py", run, str(point)], capture_output=True).returncode == 0:
            break
        assert log.outcome(run) == "unfinished"
        steps = [step for step in log.nodes(name=["book", "effect"]) if step.run.split("/")[0] == run]
        assert python("-W", "error", "agent.py", run, "-1") == expected
        effects = collections.Counter(pathlib.Path(f"{run}.effects").read_text().splitlines())
        assert len(effects) == 5 and all(effects[step.output.lower()] == 1 for step in steps)
        assert (log.outcome(run), len(log.pages.history(f"{run}.md"))) == ("finished", 1)
        kinds = collections.Counter(step.kind for step in log.trace(run))
        assert (kinds["message"], kinds["tool_call"]) == (1, 6)
    assert point == 11


def test_a_finished_run_is_answered_and_stays_as_it_is(log, causes):
    tool = log.hook(lambda name: ran.append(name))
    ran = []
    for _ in range(2):
        with log.resume("job") as resumed:
            tool("a")
    assert (ran, resumed.answered, len(log.nodes())) == (["a"], 1, 3)
    with log.resume("job"):
        tool("a"), tool("b")
        assert log.outcome("job") == "unfinished"
    assert (causes()["b"], log.outcome("job")) == ({"a"}, "finished")


def test_the_failure_that_ended_a_run_is_tried_again_and_one_that_was_handled_is_not(log):
    is_down, ran = True, []

    @log.step
    def call(service):
        ran.append(service)
        if is_down and service != "cache":
            raise ConnectionError(service)
        return service

    def agent():
        try:
            first = call("primary")
        except ConnectionError:
            first = call("cache")
        return first, call("mail")

    with pytest.raises(ConnectionError), log.resume("job"):
        agent()
    with pytest.raises(ConnectionError, match="mail"), log.replay("job"):
        agent()
    is_down = False
    for block in [log.resume, log.replay, log.resume]:
        with block("job"):
            assert agent() == ("cache", "mail")
    assert ran == ["primary", "cache", "mail", "mail"]


CHARGE = """
import os, stepseal
log = stepseal.open()

@log.step(intent=True)
def charge(cents):
    log.append("observation")
    os._exit(0)

with log.resume("job"), log.run("RUN"):
    charge(500)
"""


@pytest.mark.parametrize("inner", ["job", "job/payment"])
@pytest.mark.parametrize("way_out", ["rerun", "record the result"])
def test_an_unfinished_intent_stops_a_resume_until_the_caller_decides(log, python, inner, way_out):
    python("-c", CHARGE.replace("RUN", inner))
    charged = []

    @log.step(intent=True)
    async def charge(cents):
        charged.append(cents)
        return "charged"

    def resume(**options):
        with log.resume("job", **options), log.run(inner):
            return asyncio.run(charge(500))

    for options in [{}, {"rerun": "refund"}]:
        with pytest.raises(stepseal.UnfinishedError, match="charge at @1") as raised:
            resume(**options)
    (intent,) = raised.value.intents
    assert (intent.input, charged) == ({"cents": 500}, [])
    if way_out == "rerun":
        assert resume(rerun="charge") == "charged"
    else:
        log.append(
            "tool_call",
            run=intent.run,
            name=intent.name,
            input=intent.input,
            output="charged",
            parents=[intent],
        )
    assert (resume(), charged) == ("charged", [500] if way_out == "rerun" else [])


def test_an_intent_is_a_cause_of_its_call_and_cannot_wait_in_a_transaction(log):
    send = log.step(lambda: log.node("main").kind, name="send", intent=True)
    assert send() == "intent"
    intent, call = log.nodes()
    assert call.parents == [intent.id]
    with log.replay("main") as replay:
        assert send() == "intent"
    assert replay.unused == []
    with pytest.raises(stepseal.InputError, match="transaction"), log.transaction():
        send()


def test_a_resume_refuses_a_run_whose_calls_it_could_not_recognise(log, url, command):
    command("config", "mask", "emails")
    with log.record("job"):
        log.step(len)("kari@example.no")
    remote = stepseal.connect(url, command("token", "create", "--role", "append,audit"))
    with pytest.raises(stepseal.ReplayError, match="masked"), remote.resume("job"):
        pass
    log.erase(log.nodes(name="len")[0], fields="input", reason="asked")
    with pytest.raises(stepseal.ReplayError, match="erased"), log.resume("job"):
        pass


def test_a_resume_warns_if_an_argument_has_changed(log):
    send = log.step(json.dumps)
    with log.resume("job"):
        send("at 09:00")
    with pytest.warns(match="never made 1 of its recorded calls, such as dumps"), log.resume("job"):
        send("at 09:05")


class Account:
    def __init__(self, owner):
        self.owner, self.charges = owner, 0

    def charge(self):
        self.charges += 1
        return f"{self.owner} {self.charges}"


@pytest.mark.parametrize("apart_by", ["object", "agent", "run"])
def test_a_call_that_is_missing_does_not_take_the_step_of_another_caller(log, apart_by):
    by_object = log.step(Account.charge)
    by_block = log.step(lambda: accounts[user].charge(), name="charge")

    def charge():
        if apart_by == "object":
            return by_object(accounts[user])
        with log.run(f"job/{user}") if apart_by == "run" else log.run("job", agent=user):
            return by_block()

    results = []
    for users in [["bob", "bob"], ["alice", "bob", "bob"]]:
        accounts = {user: Account(user) for user in users}
        with log.resume("job"):
            for user in users:  # noqa: B007
                results.append(charge())
    assert results[2:] == ["alice 1", "bob 1", "bob 2"] and accounts["bob"].charges == 0


def test_takes_that_share_an_inner_run_do_not_answer_each_other(log):
    receipts = itertools.count()
    charge = log.step(lambda: next(receipts), name="charge")
    with log.resume("first"):
        pass
    for order, expected in [("second", 0), ("first", 1)]:
        with log.resume(order), log.run("payments"):
            assert charge() == expected


def test_a_step_that_an_unfinished_call_made_is_used_once_after_any_number_of_resumes(log):
    tickets = itertools.count()
    new_ticket = log.step(lambda: next(tickets), name="new_ticket")

    @log.step
    def handle(number):
        ticket = new_ticket()
        if attempt == 0:
            raise KeyboardInterrupt
        return ticket

    for attempt in range(3):
        with contextlib.suppress(KeyboardInterrupt), log.resume("job"):
            handled = [handle(1)]
            if attempt == 2:
                handled.append(handle(2))
    assert handled == [0, 1]


@pytest.mark.parametrize("error", [KeyboardInterrupt, ConnectionError])
def test_cleaning_up_after_a_failure_does_not_count_as_handling_it(log, error):
    errors = [error]

    @log.step
    def work():
        if errors:
            raise errors.pop()
        return "done"

    def job():
        with log.resume("job"):
            try:
                return work()
            finally:
                log.append("clean up")

    with pytest.raises(error):
        job()
    log.append("note", run="job")
    assert job() == "done"


def test_an_intent_that_outlives_a_finished_block_is_still_unfinished(log):
    began, may_end = threading.Event(), threading.Event()
    charge = log.step(lambda: began.set() or may_end.wait(), name="charge", intent=True)
    with log.resume("job"):
        (worker := threading.Thread(target=charge)).start()
        began.wait()
    with pytest.raises(stepseal.UnfinishedError), log.resume("job"):
        pass
    may_end.set(), worker.join()
    with pytest.raises(stepseal.InputError, match="inside `record`"), log.record("outer"), log.resume("job"):
        pass
