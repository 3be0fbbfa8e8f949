import pytest

import stepseal


def test_a_token_that_only_appends_records_runs_and_transactions(url, command, causes):
    remote = stepseal.connect(url, command("token", "create", "--role", "append"))
    for name in "ab":
        with remote.run("trip"), remote.transaction():
            remote.step(lambda: {1: b"\xff"}, name=name)()
            receipt = remote.append(name * 2)
    assert receipt.index == 4  # The token's record is first.
    assert causes("trip") == {"a": set(), "aa": {"a"}, "b": {"aa"}, "bb": {"b"}}
    with pytest.raises(stepseal.Error, match="read"):
        remote.nodes()


def test_a_server_replays_and_proves(url, command, monkeypatch):
    monkeypatch.setenv("STEPSEAL_TOKEN", command("token", "create", "--role", "append,audit"))
    monkeypatch.setenv("STEPSEAL_LOG", url)
    remote, answers = stepseal.open(), [{1: (2, 3)}]
    search = remote.step(answers.pop, name="search")
    search()
    with remote.replay("main"):
        assert search() == {1: (2, 3)}
    assert stepseal.verify(remote.prove("main", reveal="output"), remote.key).nodes[0].output == {1: (2, 3)}


def test_a_token_that_only_reads_gets_no_payload(log, url, command):
    log.append("message", output="private")
    step = stepseal.connect(url, command("token", "create", "--role", "read")).node("main")
    assert step.output is None and "output" in step.withheld


def test_a_wrong_token_is_refused_at_once(url):
    with pytest.raises(stepseal.Error, match="token"):
        stepseal.connect(url, "wrong")


def test_a_client_with_several_urls_passes_over_a_server_that_is_down(url, command):
    remote = stepseal.connect(["http://127.0.0.1:0", url], command("token", "create", "--role", "append"))
    assert remote.append("message").index == 1


def test_another_logs_step_is_cited_and_proven_under_its_key(log, url, command, tmp_path):
    sender = stepseal.open(tmp_path / "sender")
    sender.append("order", output="ship it")
    remote = stepseal.connect(url, command("token", "create", "--role", "append,audit"))
    remote.cite(sender.prove("main", reveal="output"), sender.key, run="job")
    with remote.run("job"):
        remote.append("shipped")
    [cited] = stepseal.verify(remote.bundle("job", reveal="output"), f"{log.key}\n{sender.key}").citations
    assert (cited.key, cited.key_given, cited.node.output) == (sender.key, True, "ship it")
    with pytest.raises(stepseal.CheckError):
        remote.cite(sender.prove("main"), log.key)
