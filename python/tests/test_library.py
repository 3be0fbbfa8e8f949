import datetime as dt
import pathlib

import pytest

import stepseal


@pytest.fixture
def forked(log):
    plan = log.append("plan", run="a", output={"city": "Oslo", "nights": 1, "seat": "any"})
    log.fork(plan, "b")
    log.append("plan", run="a", output={"city": "Rome", "nights": 2, "seat": "any"}, meta={"confidence": 0.4})
    log.append("plan", run="b", output={"city": "Lima", "nights": 1, "seat": "aisle"}, agent="second")
    return log


def test_steps_are_found_and_followed(forked):
    assert [step.index for step in forked.nodes(where="meta.confidence<0.5")] == [2]
    assert [step.index for step in forked.nodes(text="lima", agent=["second"])] == [3]
    assert [step.index for step in forked.nodes(since=forked.node(2).time)] == [2, 3]
    assert [(step.index, step.depth) for step in forked.trace("b")] == [(0, 2), (1, 1), (3, 0)]
    assert [step.index for step in forked.impact(0, depth=1)] == [0, 1, 2]
    assert "Lima" in forked.explain("b") and not forked.diff("a", "a") and forked.diff("a", "b")
    forked.tag("good", 2)
    assert forked.node(forked.annotate("good", "checked")).parents == [forked.node(2).id]


def test_an_arbiter_settles_what_both_sides_changed(forked):
    with pytest.raises(stepseal.CheckError, match="city"):
        forked.merge("a", "b")

    def arbiter(base, ours, theirs, conflicts):
        assert [(one.base, one.ours, one.theirs) for one in conflicts] == [("Oslo", "Rome", "Lima")]
        return {"city": "Baku"}

    merged = forked.node(forked.merge("a", "b", arbiter=arbiter).receipt)
    assert merged.output == {"city": "Baku", "nights": 2, "seat": "aisle"} and len(merged.parents) == 2


def test_pages_have_versions_and_causes(log):
    step = log.append("reflection")
    first = log.pages.put("user.md", "Seat: aisle\n", tier="semantic")
    log.snapshot("monday")
    log.pages.put("user.md", "Seat: window\n")
    assert log.node(first).parents == [step.id] and "+Seat: window" in log.pages.diff("user.md")
    assert log.pages.get("user.md", at="monday").text == "Seat: aisle\n" and log.pages.get("none.md") is None
    with pytest.raises(stepseal.Error, match="user.md"):
        log.pages.put("user.md", "Seat: middle\n", base=first)
    log.pages.remove("user.md")
    assert log.pages.all() == [] and log.pages.get("user.md") is None
    log.pages.restore("user.md", "monday")
    assert [page.version for page in log.pages.history("user.md")] == [1, 2, 3, 4]


def test_evidence_verifies_with_the_key_alone(forked):
    old, key = forked.checkpoint(), forked.key
    (step,) = stepseal.verify(forked.prove(2, reveal="output"), key).nodes
    assert (step.output["city"], step.withheld) == ("Rome", ["meta"])
    pathlib.Path("a.bundle").write_bytes(forked.bundle("a"))
    assert [step.index for step in stepseal.verify(pathlib.Path("a.bundle"), key).nodes] == [0, 2]
    assert stepseal.verify(forked.prove_state("page", "none.md"), key).what == "state"
    assert stepseal.verify(forked.prove_since(old), key, since=old).what == "consistency"
    with pytest.raises(stepseal.CheckError):
        stepseal.verify(forked.prove(2), stepseal.open("other").key)
    with pytest.raises(stepseal.CheckError):
        stepseal.verify(forked.prove(2).replace("index 2", "index 3"), key)


def test_a_period_has_every_step_and_reveals_those_that_pass_the_filters(forked):
    verdict = stepseal.verify(forked.bundle(period="..", reveal="output", agent="second"), forked.key)
    assert (verdict.what, verdict.uncovered, len(verdict.nodes)) == ("period", 0, 4)
    assert [step.output["city"] for step in verdict.nodes if step.output] == ["Lima"]


def test_periods_are_checked_together_and_their_warnings_are_given():
    periods = pathlib.Path(__file__).parents[2] / "spec/vectors/periods"
    key = periods / "key.vkey"
    february, march, april = (periods / f"{month}.bundle" for month in ("february", "march", "april"))
    both = stepseal.verify([march, february.read_bytes()], key)
    assert both.complete
    assert both.nodes == stepseal.verify(february, key).nodes + stepseal.verify(march, key).nodes
    with pytest.raises(stepseal.CheckError):
        stepseal.verify([february, april], key)
    for unsuitable in ([], [march, periods / "dated.tlog-proof"]):
        with pytest.raises(stepseal.InputError, match="consecutive periods"):
            stepseal.verify(unsuitable, key)
    with pytest.raises(stepseal.InputError, match="give a `Path`"):
        stepseal.verify(str(march), key)

    with stepseal.open("late") as log:
        log.append("message", time=dt.datetime(2001, 1, 1, tzinfo=dt.UTC))
        verdict = stepseal.verify(log.bundle(period="2020-01..2200-01"), log.key)
    assert "1 step with a claimed time outside the period" in verdict.warnings
    assert not verdict.complete


def test_a_verdict_gives_three_times_and_a_fork_raises():
    vectors = pathlib.Path(__file__).parents[2] / "spec/vectors"
    key, root = ((vectors / "periods" / name).read_text() for name in ("key.vkey", "root.pem"))
    verdict = stepseal.verify(vectors / "periods/dated.tlog-proof", key, tsa_root=root)
    assert (verdict.claimed.day, verdict.sealed.day, verdict.outside.month) == (15, 15, 4)
    assert verdict.nodes[0].writer == "ea783614ea2b"
    with pytest.raises(stepseal.ForkError):
        stepseal.verify(vectors / "forked.proof", (vectors / "key.vkey").read_text())


def test_an_audit_catches_tampering(forked):
    forked.close()
    (segment,) = pathlib.Path(".stepseal/segments").glob("*.hot")
    segment.write_bytes(segment.read_bytes().replace(b"Rome", b"Riga"))
    with pytest.raises(stepseal.CheckError, match="@2"):
        forked.verify()


def test_asking_for_encryption_of_a_plain_log_is_refused(log):
    with pytest.raises(stepseal.InputError, match="encrypt"):
        stepseal.open(encrypt=True)


def test_an_audit_says_whether_it_was_given_a_key(forked):
    def warns(verdict):
        return any("The key is the one that the log names" in caveat for caveat in verdict.caveats)

    assert warns(forked.verify()) and not warns(forked.verify(forked.key))
    with pytest.raises(stepseal.InputError):
        forked.verify("")
