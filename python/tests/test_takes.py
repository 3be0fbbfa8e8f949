"""Takes of a run, and replaying them from a log or a file."""

import itertools
import pathlib

import pytest

import stepseal


@pytest.fixture
def ask(log):
    answers = itertools.count()
    return log.step(lambda question: next(answers), name="ask")


def test_a_replay_uses_the_latest_take_unless_it_names_another(log, ask):
    def agent():
        with log.run("helper"):
            helped = ask("inner")
        return helped, ask("outer")

    for _ in range(2):
        with log.record("trip"):
            agent()
    for take, expected in [(None, (2, 3)), (1, (0, 1)), (2, (2, 3))]:
        with log.replay("trip", take=take) as replay, log.record("trip"):
            assert agent() == expected
        assert replay.unused == []
    with pytest.raises(stepseal.InputError, match="no take 3; it has 2"), log.replay("trip", take=3):
        pass
    assert [step.kind for step in log.nodes("trip")] == ["run_start", "tool_call", "run_end"] * 2


def test_a_step_that_ends_after_the_next_take_began_stays_in_its_own(log):
    @log.step
    def stream():
        yield words.pop()

    words = ["new", "old"]
    with log.record("trip"):
        next(late := stream())
    with log.record("trip"):
        list(late), list(stream())
    with log.replay("trip"):
        assert list(stream()) == ["new"]


def test_a_plain_run_that_could_mean_either_execution_raises(log, ask):
    same = log.step(lambda: "same", name="same")
    for _ in range(2):
        with log.run("trip"):
            same(), ask("why")
    with pytest.raises(stepseal.ReplayError, match="@1 or @3.*log.record"), log.replay("trip"):
        assert same() == "same"
        ask("why")
    with log.replay("trip", take=2):
        assert ask("why") == 1
    with log.replay("trip", take="all"):
        assert [ask("why"), ask("why")] == [0, 1]


def test_a_call_that_only_one_execution_made_settles_which_is_meant(log, ask):
    counts = iter([0, 0, 7])
    poll = log.step(lambda: next(counts), name="poll")
    with log.run("chat"):
        poll(), ask("first"), ask("why")
    with log.run("chat"):
        poll(), ask("second"), ask("why"), poll()
    with log.replay("chat"):
        assert [poll(), ask("second"), ask("why"), poll()] == [0, 2, 3, 7]
    with pytest.raises(stepseal.ReplayError, match="could mean"), log.replay("chat"):
        poll(), poll()


def test_a_fork_of_a_take_replays(log, ask):
    for _ in range(2):
        with log.record("trip"):
            ask("a"), ask("b")
    with log.replay("trip", until=log.nodes(name="ask")[2], fork="retry"):
        assert (ask("a"), ask("b")) == (2, 4)
    with log.replay("retry"):
        assert (ask("a"), ask("b")) == (2, 4)


def test_finished_failed_and_crashed_runs_differ(log, python):
    with log.record("finished"):
        assert log.outcome("finished") == "unfinished"
    with pytest.raises(KeyError), log.record("failed"):
        raise KeyError("OSL")
    python("-c", "import os, stepseal\nwith stepseal.open().record('crashed'): os._exit(0)")
    log.append("message", run="plain")
    outcomes = [log.outcome(run) for run in ["finished", "failed", "crashed", "plain", "absent"]]
    assert outcomes == ["finished", "failed", "unfinished", None, None]
    assert log.node("failed").meta["error"]["message"] == "'OSL'"


@pytest.mark.parametrize("file", ["trip.jsonl", "trip.bundle"])
def test_a_file_replays_with_no_log_and_no_key(log, python, monkeypatch, file):
    program = """
import os, sys, stepseal
log = stepseal.open()
draw = log.step(lambda *given: (os.urandom(4), {1: 2}), name="draw")
with getattr(log, sys.argv[1])("trip"):
    print(draw(b"\\xff", {"$bytes": 1}))
"""
    recorded = python("-c", program, "record")
    (elsewhere := pathlib.Path("elsewhere")).mkdir()
    assert log.export(elsewhere / "trip.jsonl", "trip") == 3
    (elsewhere / "trip.bundle").write_bytes(log.bundle("trip", reveal=["input", "output", "meta"]))
    monkeypatch.chdir(elsewhere)
    monkeypatch.setenv("STEPSEAL_KEY_DIR", "keys")
    monkeypatch.setenv("STEPSEAL_LOG", file)
    assert python("-c", program, "replay") == recorded
    assert sorted(path.name for path in pathlib.Path().iterdir()) == ["trip.bundle", "trip.jsonl"]

    ran = []
    with pytest.raises(stepseal.InputError, match="only be replayed"):
        stepseal.open().step(ran.append)("live")
    assert ran == []


def test_a_file_that_cannot_be_replayed_says_why(log, ask):
    ask("why")
    pathlib.Path("withheld.bundle").write_bytes(log.bundle("main", reveal="output"))
    pathlib.Path("other.jsonl").write_text('\n{"kind": "message"}')
    with (
        pytest.raises(stepseal.ReplayError, match="@0 is withheld"),
        log.replay("main", file="withheld.bundle"),
    ):
        pass
    with pytest.raises(stepseal.InputError, match="other.jsonl is not an export or a bundle; at line 2"):
        stepseal.open("other.jsonl")
    with pytest.raises(stepseal.InputError, match="missing.jsonl"):
        stepseal.open("missing.jsonl")


def test_a_run_is_not_answered_by_a_step_of_another_run_that_caused_it(log, ask):
    @log.step
    def handle(user):
        with log.run(user):
            return ask("inbox")

    assert [handle("alice"), handle("bob")] == [0, 1]
    with log.replay("bob"):
        assert ask("inbox") == 1
