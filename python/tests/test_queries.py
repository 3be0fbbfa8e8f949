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
