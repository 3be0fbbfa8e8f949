import asyncio
import json
import pathlib
import queue
import random
import threading

import pydantic
import pytest

import stepseal

CONCURRENT_AGENT = """
import asyncio, contextlib, dataclasses, decimal, json, os, random, sys
import stepseal

log, ran, dice = stepseal.open(), [], random.Random(sys.argv[2])

@dataclasses.dataclass
class Quote:
    city: str
    price: decimal.Decimal

@log.step
async def quote(city, classes):
    ran.append(city)
    await asyncio.sleep(0)
    if city == "Atlantis":
        raise LookupError(city)
    return Quote(city, decimal.Decimal(os.urandom(2)[0]) / 4)

@log.step(kind="llm_call")
def choose(quotes):
    ran.append("model")
    return f"{min(quotes, key=lambda quote: quote.price)} {os.urandom(8).hex()}"

async def ask(city):
    await asyncio.sleep(dice.random() / 50)
    with contextlib.suppress(LookupError):
        return await quote(city, {"economy", "business", "first"})

async def agent():
    cities = dice.sample(["Oslo", "Rome", "Lima", "Pune", "Baku", "Atlantis"], 6)
    quotes = filter(None, await asyncio.gather(*map(ask, cities)))
    return choose(sorted(quotes, key=lambda quote: quote.city)), cities

with getattr(log, sys.argv[1])("trip"):
    print(json.dumps([*asyncio.run(agent()), len(ran)]))
"""


def test_a_concurrent_agent_replays_shuffled_in_a_new_process(log, python):
    pathlib.Path("agent.py").write_text(CONCURRENT_AGENT)
    answer, order, live = json.loads(python("agent.py", "run", "0"))
    assert live == 7
    for seed in "123":
        again, other_order, live = json.loads(python("agent.py", "replay", seed))
        assert (again, live) == (answer, 0) and other_order != order
    assert len(log.nodes()) == 7


def test_equal_calls_are_answered_in_turn_however_they_are_spelt(log):
    counts = iter(range(9))
    poll = log.step(lambda job, wait=1: next(counts), name="poll")
    assert [poll("a"), poll("b"), poll("a")] == [0, 1, 2]
    with pytest.warns(match="caught a ReplayMiss"), log.replay("main") as replay:
        assert [poll("a", 1), poll(wait=1, job="a")] == [0, 2]
        with pytest.raises(stepseal.ReplayMiss, match="fewer times"):
            poll("a")
    assert [step.output for step in replay.unused] == [1]


def test_a_miss_shows_how_it_differs_from_the_nearest(log):
    search = log.step(lambda to, day: 1, name="search")
    search("Rome", "Friday")
    search("Oslo", "Monday")
    with pytest.raises(stepseal.ReplayMiss) as miss, log.replay("main"):
        search("Oslo", "Sunday")
    assert all(part in str(miss.value) for part in ["@1", "input.day", "Monday", "Sunday"])
    with pytest.raises(stepseal.InputError, match="nothing"), log.replay("nothing"):
        pass


class Refused(Exception):
    def __init__(self, *, code):
        super().__init__(f"refused with {code}")
        self.code = code


@pytest.mark.parametrize(
    "error",
    [Refused(code=429), FileNotFoundError(2, "gone", "a.txt"), ExceptionGroup("many", [KeyError(1)])],
)
def test_an_error_is_raised_again_as_it_was(log, error):
    errors = [error]

    @log.step
    def fail():
        raise errors.pop()

    with pytest.raises(type(error)):
        fail()
    with log.replay("main"), pytest.raises(type(error)) as raised:
        fail()
    assert (str(raised.value), vars(raised.value)) == (str(error), vars(error))


def test_streams_and_timeouts_replay(log):
    words = ["a", "b"]

    @log.step
    def stream():
        while words:
            yield words.pop()

    @log.step
    async def hang():
        yield "first"
        await asyncio.sleep(60)

    async def agent():
        seen = list(stream())
        try:
            async with asyncio.timeout(0.02):
                async for item in hang():
                    seen.append(item)
        except TimeoutError:
            return seen

    assert asyncio.run(agent()) == ["b", "a", "first"]
    with log.replay("main") as replay:
        assert asyncio.run(agent()) == ["b", "a", "first"]
    assert replay.live == 0


def test_verify_runs_each_step_and_reports_where_results_part(log):
    prices = {"Oslo": 1, "Rome": 2}
    price = log.step(lambda city, *_: {"price": prices[city]}, name="price")

    def agent():
        return price("Oslo", log.now(), random.Random(log.seed()).random()), price("Rome")

    agent()
    prices["Rome"] = 3
    with pytest.warns(match="went otherwise"), log.replay("main", mode="verify") as replay:
        assert agent()[1] == {"price": 3}
    (difference,) = replay.differences
    assert difference.node.index == 3 and "output.price" in difference.changes[0]
    assert (replay.live, len(log.nodes())) == (2, 4)


def test_until_replays_to_a_step_and_goes_on_live_in_a_fork(log):
    ran = []
    tool = log.hook(lambda name: ran.append(name) or len(ran))

    def agent():
        log.append("message", output="go")
        return [tool(name) for name in ("plan", "book", "answer")]

    with log.run("trip"):
        agent()
    with log.replay("trip", until=log.nodes(name="plan")[0], fork="retry"):
        assert agent() == [1, 4, 5]
    assert [step.name for step in log.trace("retry") if step.kind == "tool_call"] == [
        "plan",
        "book",
        "answer",
    ]
    assert log.diff("trip", "retry").common == 2
    with log.replay("retry"):
        assert agent() == [1, 4, 5]


def test_what_happened_inside_an_answered_step_is_not_done_again(log):
    inner = log.step(lambda: random.random(), name="inner")
    outer = log.step(lambda: inner(), name="outer")
    recorded = outer(), inner()
    with log.replay("main") as replay:
        assert (inner(), outer()) == recorded[::-1]
    assert replay.unused == []


def test_an_erased_result_is_not_replayed_as_none(log):
    secret = log.step(lambda: "private", name="secret")
    secret()
    log.erase("@0", fields="output", reason="asked")
    with log.replay("main"), pytest.raises(stepseal.ReplayError, match="erased"):
        secret()


def test_a_masked_input_still_matches(log, command):
    command("config", "mask", "emails")
    send = log.step(lambda to: "sent", name="send")
    send("ada@example.com")
    assert "ada@" not in command("export")
    with log.replay("main"):
        assert send("ada@example.com") == "sent"


def test_objects_instances_and_agents_are_told_apart(log):
    class Plain:
        def __init__(self, text):
            self.text = text

        @log.step
        def ask(self, question):
            return self.text

    read, apply, draw = (
        log.step(lambda message: message.text),
        log.step(lambda f: f("a")),
        log.step(random.random),
    )
    read(Plain("hi")), apply(str.upper), Plain("first").ask("?"), Plain("second").ask("?")
    for agent in "ab":
        with log.run("main", agent=agent):
            drawn = draw()
    with log.replay("main"):
        assert (read(Plain("hi")), Plain("second").ask("?")) == ("hi", "second")
        with log.run("main", agent="b"):
            assert draw() == drawn
    for other in [lambda: read(Plain("bye")), lambda: apply(str.lower)]:
        with pytest.raises(stepseal.ReplayMiss), log.replay("main"):
            other()


def test_an_argument_can_be_ignored(log):
    ask = log.step(lambda question, request_id: request_id, ignore="request_id")
    ask("why", 1)
    with log.replay("main"):
        assert ask("why", 2) == 1


def test_a_race_ends_as_it_did(log):
    async def agent():
        sleep = log.step(asyncio.sleep)
        calls = [sleep(0.05 * rank, name) for name, rank in zip("abcd", [2, 1, 0, 3], strict=True)]
        order = [await one for one in asyncio.as_completed(calls)]
        racers = [asyncio.create_task(sleep(*given)) for given in [(0.05, "slow"), (0, "fast")]]
        done, _ = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(racers)
        return order, [one.result() for one in done]

    recorded = asyncio.run(agent())
    with log.replay("main"):
        assert asyncio.run(agent()) == recorded


def test_a_worker_that_is_older_than_the_replay_runs_nothing(log):
    sent, jobs = [], queue.Queue()
    send = log.step(sent.append)

    def work():
        for job in iter(jobs.get, None):
            with log.run("mail"):
                send(job)
            jobs.task_done()

    (worker := threading.Thread(target=work, daemon=True)).start()
    jobs.put("hello"), jobs.join()
    with log.replay("mail") as replay:
        jobs.put("hello"), jobs.join()
    jobs.put(None), worker.join()
    assert (sent, replay.answered) == (["hello"], 1)


def test_a_last_inner_run_and_the_pages_that_were_read_replay(log):
    think = log.step(lambda text: f"{text} {random.random()}")

    def agent():
        log.pages.put("notes.md", think(log.pages.get("notes.md").text))
        with log.run("trip/helper"):
            return think("inner")

    log.pages.put("notes.md", "first")
    with log.run("trip"):
        recorded = agent()
    with log.replay("trip"):
        assert agent() == recorded
    assert len(log.pages.history("notes.md")) == 2


def test_a_replay_restores_no_page(log):
    first = log.pages.put("notes.md", "first")

    def agent():
        log.pages.restore("notes.md", first)
        return log.step(random.random)()

    with log.run("trip"):
        recorded = agent()
    log.pages.put("notes.md", "later")
    with log.replay("trip"):
        assert agent() == recorded
    assert log.pages.get("notes.md").text == "later"


def test_errors_keep_what_their_handlers_read(log):
    class Response:
        def __init__(self):
            self.status_code = 429

    @log.step
    def call():
        try:
            pydantic.TypeAdapter(int).validate_python("many")
        except pydantic.ValidationError as invalid:
            error = RuntimeError("https://example.com/v1?key=hunter2hunter2")
            error.response = Response()
            raise error from invalid

    with pytest.raises(RuntimeError):
        call()
    with pytest.raises(RuntimeError, match=r"key=\[credential]") as raised, log.replay("main"):
        call()
    cause = raised.value.__cause__
    assert (raised.value.response.status_code, type(cause)) == (429, pydantic.ValidationError)
    assert cause.errors()[0]["type"] == "int_parsing"


def test_a_fork_that_missed_can_be_tried_again(log):
    ask = log.step(lambda text: text.upper())
    ask("a")
    with pytest.raises(stepseal.ReplayMiss), log.replay("main", until=0, fork="retry"):
        ask("b")
    with log.replay("main", until=0, fork="retry"):
        assert (ask("a"), ask("b")) == ("A", "B")
