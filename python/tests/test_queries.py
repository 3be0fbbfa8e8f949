"""Searching, iterating, following and exporting."""

import itertools
import pathlib
import threading

import pytest

import stepseal


@pytest.fixture(params=["folder", "server"])
def reader(request, log, command):
    if request.param == "folder":
        return log
    return stepseal.connect(request.getfixturevalue("url"), command("token", "create", "--role", "audit"))


def test_an_iterator_gives_what_a_list_does_over_many_pages(log, reader):
    token_records = len(log.nodes())
    with log.transaction():
        for number in range(9000):
            log.append(
                "even" if number % 2 == 0 else "odd",
                run=f"run {number % 3}",
                output="x" * (1 << 20 if number < 12 else 1),
            )
    for filters in [{}, {"run": "run 1", "kind": "odd"}, {"text": "xx"}]:
        assert list(reader.iter_nodes(**filters)) == reader.nodes(**filters)
    steps = reader.iter_nodes()
    log.append("later")
    assert sum(1 for _ in steps) == token_records + 9000
    with pytest.raises(TypeError, match="knid"):
        reader.iter_nodes(knid="odd")


def test_following_waits_for_a_run_that_does_not_exist_yet(log, reader):
    first = log.append("message", run="other").index
    steps = reader.follow("trip", kind="tool_call")

    def record():
        for kind, run in [
            ("tool_call", "other"),
            ("message", "trip"),
            ("tool_call", "trip"),
            ("tool_call", "trip"),
        ]:
            log.append(kind, run=run)

    (writer := threading.Thread(target=record)).start()
    assert [step.index for step in itertools.islice(steps, 2)] == [first + 3, first + 4]
    writer.join()
    assert next(reader.follow(start=first)).run == "other"


def test_search_export_and_messages_agree_with_the_commands(log, reader, command):
    with log.run("trip"):
        question = log.append("message", output="To Tromsø?")
        log.append("llm_call", output="Yes.")
    assert [step.index for step in reader.search("TROMSØ")] == [question.index]
    assert reader.search("TROMSØ", match_case=True) == []
    assert [message["role"] for message in reader.messages("trip")] == ["user", "assistant"]
    assert reader.export("trip.jsonl", "trip") == 2
    with pytest.raises(stepseal.InputError):
        reader.export("trip.jsonl", "no such run")
    assert pathlib.Path("trip.jsonl").read_text().strip() == command("export", "--run", "trip")


def test_steps_and_runs_are_added_up(log, reader):
    usage = {"model": "m", "input_tokens": 10, "cached_tokens": 4, "output_tokens": 2, "seconds": 1.5}
    log.append("llm_call", run="good", meta=usage)
    log.append("llm_call", run="bad", meta=usage)
    log.append("tool_call", run="bad", name="search", status="error")
    (total,) = reader.stats()
    assert (total.steps, total.failures, total.input_tokens, total.cost) == (3, 1, 20, None)
    rows = reader.stats("bad", by=["model", "kind"])
    assert [(row.model, row.kind, row.tool_calls) for row in rows] == [
        ("m", "llm_call", 0),
        (None, "tool_call", 1),
    ]
    (run,) = reader.runs(status="error")
    assert (run.name, run.nodes, run.outcome, run.output_tokens) == ("bad", 2, "failed", 2)
    assert run.start == reader.nodes("bad")[0].time and run.seconds == 1.5
    with pytest.raises(stepseal.InputError):
        reader.stats(by="tool")


def test_a_table_is_what_the_command_writes(log, reader, command, tmp_path):
    log.append("tool_call", output=1)
    log.append("message", output=2)
    log.checkpoint()
    assert reader.export(tmp_path / "steps.csv", kind="message") == 1
    assert (tmp_path / "steps.csv").read_text().strip() == command(
        "export", "--format", "csv", "--kind", "message"
    )
    reader.export(tmp_path / "steps", format="parquet")
    assert (tmp_path / "steps").read_bytes().startswith(b"PAR1")


def test_a_model_call_around_another_does_not_count_its_tokens_again(log):
    @log.step(kind="llm_call")
    def inner():
        return {"model": "m", "usage": {"prompt_tokens": 10, "completion_tokens": 2}}

    @log.step(kind="llm_call")
    def outer():
        return inner()

    outer()
    assert (log.stats()[0].input_tokens, log.stats()[0].steps) == (10, 2)
