import json
import os
import pathlib
import shutil
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


def blocks(page, language):
    fenced = (ROOT / page).read_text().split("```")[1::2]
    return [block.removeprefix(f"{language}\n") for block in fenced if block.startswith(f"{language}\n")]


def test_the_react_agent_prints_what_the_manual_shows(python):
    assert python(EXAMPLES / "react_agent.py") == blocks("docs/python.md", "text")[0].strip()


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/python-replay.md"])
def test_the_manuals_python_runs(log, python, page):
    python("-W", "error", "-c", "\n".join(blocks(page, "python")))
    assert log.nodes("trip", name="search")


def test_the_manuals_frameworks_run(log, python, models):
    python("-W", "error::UserWarning", "-c", "\n".join(blocks("docs/python-frameworks.md", "python")))
    assert len(log.nodes(kind="llm_call")) == models.requests == 5


def test_the_manuals_pytest_example_needs_no_log(python, monkeypatch):
    page = "docs/python-replay.md"
    python("-c", "\n".join(blocks(page, "python")))
    (project := pathlib.Path("project")).mkdir()
    shutil.move("trip.jsonl", project)
    shutil.rmtree(".stepseal")
    (project / "agent.py").write_text(blocks(page, "python")[0].partition("with log.record")[0])
    for name, text in zip(["conftest.py", "test_agent.py"], blocks(page, "py"), strict=True):
        (project / name).write_text(text)
    monkeypatch.chdir(project)
    assert "1 passed" in python("-m", "pytest") and not pathlib.Path(".stepseal").exists()


@pytest.fixture
def exporting(url, command, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
    token = command("token", "create", "--role", "append")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"Authorization=Bearer%20{token}")


def test_autogen_is_recorded(log, python, exporting):
    assert python(EXAMPLES / "autogen_traces.py") == "Sunny in Oslo"
    (tool,) = log.nodes(kind="tool_call")
    agent = log.node(tool.within)
    assert (tool.name, agent.agent) == ("weather", "planner") and tool.id in agent.parents


def test_llama_index_is_recorded(log, python, exporting):
    answer = python(EXAMPLES / "llama_index_traces.py")
    generation = log.nodes(kind="llm_call")[0]
    assert "Oslo is sunny." in str(generation.input) and answer in str(generation.output)
    assert "retrieval" in {step.kind for step in log.trace(generation.run)}


def test_the_hook_records_a_conversation_its_memory_and_a_snapshot(log, python, command, monkeypatch):
    monkeypatch.setenv("PATH", f"{pathlib.Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    (project := pathlib.Path("a project").resolve()).joinpath("memory").mkdir(parents=True)
    (project / "memory/MEMORY.md").write_text("Uses tabs.\n")
    line = {"type": "user", "uuid": "u1", "parentUuid": None, "sessionId": "s1"}
    line |= {"timestamp": "2026-01-01T00:00:00Z", "message": {"role": "user", "content": "Use tabs."}}
    (project / "s1.jsonl").write_text(json.dumps(line) + "\n")
    for transcript in ["s1.jsonl", "s1.jsonl", "never written.jsonl"]:
        event = {"hook_event_name": "SessionEnd", "transcript_path": str(project / transcript)}
        python(EXAMPLES / "session_end.py", given=json.dumps(event))
    assert len(log.nodes(kind="message", text="use tabs")) == 1
    snapshot = json.loads(command("snapshots", "--json").splitlines()[0])["id"]
    assert log.pages.get("MEMORY.md", at=snapshot).text == "Uses tabs.\n"
