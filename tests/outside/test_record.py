"""Programs on the official SDKs, run directly, recorded and replayed."""

import json
import re
import sys

import pytest
from conftest import API_KEY, BINARY, PROGRAMS

AGENTS = {api: [sys.executable, PROGRAMS / "agent.py", api] for api in ("chat", "responses", "messages")}
AGENTS["node"] = ["node", PROGRAMS / "agent.js"]
CLIENT = [sys.executable, PROGRAMS / "mcp_client.py"]
SERVER = [sys.executable, PROGRAMS / "mcp_server.py"]


def without_ids(printed):
    """The mock draws new ids for each answer, and streams them in pieces."""
    return re.sub(r"[0-9a-f]{12}|(?<=\"content\":\")[^\"]{1,5}(?=\")", "", printed)


def without_address(finished):
    """Anthropic's SDK prints the port and the path of its base URL in errors."""
    return finished[0], re.sub(r"(?<=127.0.0.1:)\d+|/\w+/anthropic(?=/v1)", "", finished[1])


def record_and_replay(home, models, *command):
    """Checks that a program does the same all three ways, and returns its exit status."""
    status, printed = without_address(home.finish(*command))
    recorded = home.finish(BINARY, "record", "--run", "trip", "--", *command)
    assert (recorded[0], without_ids(without_address(recorded)[1])) == (status, without_ids(printed))
    requests = models.requests
    replayed = home.finish(BINARY, "replay", "trip", "--", *command, OPENAI_API_KEY="", ANTHROPIC_API_KEY="")
    assert (without_address(replayed), models.requests) == (without_address(recorded), requests), replayed[2]
    assert "never made" not in replayed[2]
    assert not [
        file for file in home.folder.rglob("*") if file.is_file() and API_KEY.encode() in file.read_bytes()
    ]
    return recorded[0]


def outline(nodes):
    """Each step's kind, and those of its parents, without the intents."""
    kinds = {node["id"]: node["kind"] for node in nodes if node["kind"] != "intent"}
    steps = [node for node in nodes if node["id"] in kinds]
    return [(node["kind"], *sorted(kinds[id] for id in node["parents"] if id in kinds)) for node in steps]


@pytest.mark.parametrize("manner", ["whole", "stream"])
@pytest.mark.parametrize("api", AGENTS)
def test_parallel_tool_calls(home, models, api, manner):
    assert record_and_replay(home, models, *AGENTS[api], "parallel", manner) == 0
    nodes = home.nodes("trip")
    assert outline(nodes) == [
        ("run_start",),
        ("message", "run_start"),
        ("message", "message"),
        ("llm_call", "message"),
        *[("tool_call", "llm_call"), ("observation", "tool_call")] * 3,
        ("llm_call", *["observation"] * 3),
        ("run_end", "llm_call"),
    ]
    usage = {"model": "mock-1", "input_tokens": 12, "output_tokens": 3, "cached_tokens": 8}
    assert nodes[-2]["meta"].items() >= usage.items() and "hunter2" not in json.dumps(nodes)

    story = home.run("explain", "trip")
    assert re.search(r"Is it sunny.*called `weather`.*Sunny in Lima.*Skål, kari", story, re.DOTALL), story
    assert "intent" not in story
    home.run("bundle", "trip", "--reveal", "input,output,meta", "-o", "trip.bundle")
    assert home.run("verify", "trip.bundle", "--key", home.key).startswith("Verified")
    assert (
        home.finish(
            BINARY,
            "--log",
            "none",
            "replay",
            "trip",
            "--file",
            "trip.bundle",
            "--",
            *AGENTS[api],
            "parallel",
            manner,
        )[0]
        == 0
    )


@pytest.mark.parametrize(
    ("model", "status", "error"), [("busy", 7, "429"), ("cut", 8, "broke"), ("broken", None, "Slow down")]
)
@pytest.mark.parametrize("api", AGENTS)
def test_failures(home, models, api, model, status, error):
    assert record_and_replay(home, models, *AGENTS[api], model, "stream") in ([status] if status else [7, 8])
    [call] = home.nodes("trip", "--kind", "llm_call")
    assert call["status"] == "error" and error in call["meta"]["error"]


@pytest.mark.parametrize("mode", ["legacy", "auto", "2026-07-28"])
def test_an_mcp_server(home, models, mode):
    direct = home.finish(*CLIENT, mode, "Oslo", *SERVER)
    recorded = home.finish(*CLIENT, mode, "Oslo", BINARY, "record", "--run", "skies", "--mcp", "--", *SERVER)
    (home.folder / "started").unlink()
    replayed = home.finish(*CLIENT, mode, "Oslo", BINARY, "replay", "skies", "--mcp")
    assert direct[:2] == recorded[:2] == replayed[:2] and direct[0] == 0 and "progress" in direct[1], (
        recorded[2]
    )
    assert not (home.folder / "started").exists()
    calls = home.nodes("skies", "--kind", "tool_call")
    assert [(call["name"], call["input"], call["status"]) for call in calls] == [
        ("weather", {"city": "Oslo"}, "ok"),
        ("fail", {}, "error"),
    ]

    missed = home.finish(*CLIENT, mode, "Rome", BINARY, "replay", "skies", "--mcp")
    assert missed[0] != 0 and 'input.city: "Oslo" → "Rome"' in missed[2]
    forked = home.finish(
        *CLIENT, mode, "Rome", BINARY, "replay", "skies", "--mcp", "--fork", "south", "--", *SERVER
    )
    assert forked[:2] == (0, direct[1].replace("Oslo", "Rome")), forked[2]
    assert home.finish(*CLIENT, mode, "Rome", BINARY, "replay", "south", "--mcp")[:2] == forked[:2]


def test_mcp_calls_join_an_outer_run_and_follow_the_model_call_that_asked(home, models):
    agent = [*CLIENT, "auto", "model", "stepseal", "record", "--mcp", "--", *SERVER]
    recorded = home.finish(BINARY, "record", "--run", "trip", "--", *agent)
    assert recorded[0] == 0 and len(home.run("runs").splitlines()) == 1, recorded
    nodes = home.nodes("trip")
    assert outline(nodes)[-8:-1] == [
        *[("tool_call", "llm_call")] * 3,
        *[("observation", "tool_call")] * 3,
        ("llm_call", *["observation"] * 3),
    ]
    by_id = {node["id"]: node for node in nodes}
    for result in (node for node in nodes if node["kind"] == "observation"):
        call = by_id[result["parents"][0]]
        assert (
            call["meta"]["call_id"] == result["meta"]["tool_call_id"]
            and call["input"]["city"] in result["output"]
        )

    (home.folder / "started").unlink()
    assert home.finish(BINARY, "replay", "trip", "--", *agent)[:2] == recorded[:2]
    assert (models.requests, (home.folder / "started").exists()) == (2, False)


def test_a_replay_that_is_asked_nothing_fails(home, models):
    home.run("record", "--run", "trip", "--", *AGENTS["node"], "m")
    status, _, errors = home.finish(BINARY, "replay", "trip", "--", "true")
    assert status == 1 and "OPENAI_BASE_URL" in errors
