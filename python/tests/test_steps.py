import asyncio
import datetime as dt
import inspect
import pickle

import mcp.types
import pytest

import stepseal


def test_a_call_is_recorded_with_its_arguments_as_they_were(log):
    @log.step(kind="tool_call", meta={"version": 2})
    def search(cities, *more, limit=3, **options):
        """Finds flights."""
        cities.append("changed")
        return len(cities)

    with log.run("trip", agent="planner"):
        assert search(["OSL"], "BGO", direct=True) == 2
    (step,) = log.nodes("trip")
    assert (step.kind, step.name, step.agent, step.output) == ("tool_call", "search", "planner", 2)
    assert step.input == {"cities": ["OSL"], "more": ["BGO"], "limit": 3, "direct": True}
    assert step.meta["version"] == 2 and step.meta["seconds"] >= 0
    assert search.__doc__ == "Finds flights." and "limit" in inspect.signature(search).parameters
    with pytest.raises(TypeError, match="missing 1 required positional argument"):
        search()


def test_append_gives_a_receipt_and_a_key_makes_it_safe_to_repeat(log):
    time = dt.datetime(2026, 1, 1, 9, 30, 0, 250, tzinfo=dt.UTC)
    first = log.append(kind="message", output="hi", key="k", time=time)
    again = log.append(kind="message", output="hi", key="k", time=time)
    assert (first.index, first.duplicate, again.id, again.duplicate) == (0, False, first.id, True)
    assert log.node("k").time == time
    with pytest.raises(stepseal.InputError, match='"k"'):
        log.append(kind="message", output="other", key="k")


def test_an_exception_is_recorded_and_raised(log):
    error = KeyError("OSL")

    @log.step
    def search():
        raise error

    with pytest.raises(KeyError) as raised:
        search()
    step = log.node("main")
    assert raised.value is error and step.status == "error"
    assert repr(stepseal.rebuild(step.meta["error"])) == repr(error) and step.meta["traceback"][-1].endswith(
        " search"
    )


def test_a_timeout_and_a_cancellation_are_recorded_and_act_as_usual(log):
    slow = log.step(asyncio.sleep)

    async def agent():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(slow(60), 0.01)
        task = asyncio.create_task(slow(61))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(agent()) and inspect.iscoroutinefunction(slow)
    errors = [stepseal.rebuild(step.meta["error"]) for step in log.nodes(status="error")]
    assert list(map(type, errors)) == [asyncio.CancelledError] * 2


def test_a_generator_takes_what_is_sent_and_thrown(log):
    @log.step
    def echo():
        try:
            yield (yield "ready")
        except ValueError:
            yield "caught"
        return "done"

    stream = echo()
    assert [next(stream), stream.send("hi"), stream.throw(ValueError())] == ["ready", "hi", "caught"]
    with pytest.raises(StopIteration, match="done"):
        next(stream)
    assert log.node("main").output == ["ready", "hi", "caught"] and inspect.isgeneratorfunction(echo)


def test_a_generator_that_is_left_early_records_what_it_gave(log):
    cleaned = []

    @log.step
    def count():
        try:
            yield from range(9)
        finally:
            cleaned.append(True)

    for number in count():
        log.append("consumer")
        if number == 1:
            break
    *consumed, step = log.nodes()
    assert (step.output, step.status, step.meta["closed"], cleaned) == ([0, 1], "ok", True, [True])
    assert [one.within for one in consumed] == [None, None]


def test_an_async_generator_records_its_items_and_its_error(log):
    @log.step(kind="llm_call")
    async def stream():
        yield "Hel"
        yield "lo"
        raise ConnectionError("cut")

    async def agent(seen):
        async for piece in stream():
            seen.append(piece)

    with pytest.raises(ConnectionError):
        asyncio.run(agent(seen := []))
    assert log.node("main").output == seen == ["Hel", "lo"] and log.node("main").status == "error"


def test_a_plain_function_that_gives_a_coroutine_is_recorded_when_that_ends(log):
    assert asyncio.run(log.step(lambda: asyncio.sleep(0, "late"))()) == "late"
    assert log.node("main").output == "late"


def test_a_hook_names_each_step_after_its_tool(log):
    log.hook(lambda name, arguments: "sunny")("weather", {"city": "Oslo"})
    log.hook(lambda tool, **arguments: 4)("flights", to="OSL")
    assert [(step.name, step.input, step.output) for step in log.nodes()] == [
        ("weather", {"city": "Oslo"}, "sunny"),
        ("flights", {"to": "OSL"}, 4),
    ]


def test_a_transaction_is_whole_or_nothing(log, causes):
    log.append("before")
    with pytest.raises(ZeroDivisionError), log.transaction():
        lost = log.append("lost")
        raise ZeroDivisionError
    with pytest.raises(stepseal.InputError, match="not been committed"):
        _ = lost.id
    with pytest.raises(stepseal.InputError), log.transaction():
        log.append("lost")
        log.append("orphan", parents=["no such step"])
    with log.transaction():
        first = log.append("first")
        with pytest.raises(ZeroDivisionError), log.transaction():
            log.append("lost")
            raise ZeroDivisionError
        log.step(lambda: 1, name="second")()
        log.append("third", parents=[first])
        assert len(log.nodes()) == 1
    assert first.index == 1
    assert causes() == {"before": set(), "first": {"before"}, "second": {"first"}, "third": {"first"}}


def test_reproducible_logs_reach_one_root():
    def root(folder):
        with stepseal.open(folder, reproducible=True) as log:
            log.step(lambda city: {"b": 1, "a": {2, 3}})("OSL")
            return log.verify().root

    assert root("a") == root("b")


def test_steps_that_are_still_running_fail_with_their_transaction(log, causes):
    async def agent():
        gate = asyncio.Event()
        credit = log.step(gate.wait, name="credit")

        async def straggler():
            await credit()
            log.append("later")

        log.append("before")
        with pytest.raises(ZeroDivisionError), log.transaction():
            log.append("debit")
            task = asyncio.create_task(straggler())
            await asyncio.sleep(0)
            raise ZeroDivisionError
        gate.set()
        await task

    asyncio.run(agent())
    assert causes() == {"before": set(), "later": {"before"}}


def test_a_waiting_receipt_is_a_parent_in_an_inner_transaction_and_then_pickles(log, causes):
    with log.transaction():
        first, _ = log.append("first"), log.append("second")
        with log.transaction():
            third = log.append("third", parents=[first])
        assert repr(pickle.loads(pickle.dumps(third))) == "Receipt(pending)"
    assert causes()["third"] == {"first"}
    assert pickle.loads(pickle.dumps(third)).id == log.node(third.index).id


def test_a_run_that_is_opened_twice_in_a_transaction_is_one_chain(log, causes):
    with log.transaction():
        for name in "ab":
            with log.run("trip"):
                log.append(name)
    assert causes() == {"a": set(), "b": {"a"}}


def test_static_and_class_methods_can_be_wrapped(log):
    class Tools:
        @log.step
        @staticmethod
        def double(number):
            return 2 * number

        @log.step
        @classmethod
        def make(cls, number):
            return cls.double(number)

    assert (Tools().double(1), Tools.make(2), log.node("main").input) == (2, 4, {"number": 2})


def test_a_tool_name_that_a_model_made_up_stays_out_of_the_header(log):
    def dispatch(tool, arguments):
        return "unknown tool"

    log.hook(dispatch)("write to Kari Nordmann", {})
    (step,) = log.nodes()
    assert "Kari" not in step.name and step.input["tool"] == "write to Kari Nordmann"


def test_erasing_within_the_retention_period_must_be_asked_for(log, command):
    log.append("message", key="leak", output="a key")
    command("config", "retain", "30d")
    with pytest.raises(stepseal.InputError, match="retains"):
        log.erase("leak", reason="leaked")
    assert log.erase("leak", reason="leaked", despite_retention=True) == 1


@pytest.mark.parametrize(
    "result", [{"content": [], "isError": True}, mcp.types.CallToolResult(content=[], isError=True)]
)
def test_a_result_that_says_that_its_tool_failed_is_an_error_and_is_returned_again(log, result):
    call_tool = log.hook(lambda name, arguments: result)
    assert call_tool("weather", {}) is result and log.node("main").status == "error"
    for mode in ["playback", "verify"]:
        with log.replay("main", mode=mode) as replay:
            assert call_tool("weather", {}) == result
        assert not replay.differences


def test_a_runs_meta_is_in_each_of_its_steps(log):
    with log.run("trip", meta={"user": "u1", "api_key": "hunter2"}), log.run("helper", meta={"ticket": 7}):
        log.append("message")
        log.step(abs, meta={"ticket": 8})(1)
    assert [step.meta["ticket"] for step in log.nodes(where="meta.user=u1")] == [7, 8]
    assert not log.search("hunter2")


def test_creating_a_log_says_where_its_key_is(caplog, tmp_path):
    for folder, encrypt in [("plain", False), ("plain", False), ("secret", True)]:
        stepseal.open(folder, encrypt=encrypt).close()
    plain, secret = caplog.messages
    assert str(tmp_path / "keys") in plain and "payloads are lost" not in plain
    assert str(tmp_path / "keys") in secret and "payloads are lost" in secret


def test_a_hook_on_an_mcp_client_records_the_tools_arguments_and_text(log):
    def call_tool(name, arguments=None, read_timeout_seconds=None):
        return mcp.types.CallToolResult(content=[mcp.types.TextContent(type="text", text="3")])

    log.hook(call_tool)("add", {"a": 1, "b": 2})
    assert log.node("main").input == {"a": 1, "b": 2} and log.messages("main")[-1]["content"] == "3"
