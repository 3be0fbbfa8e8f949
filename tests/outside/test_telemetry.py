"""The settings in the manual, under OpenTelemetry's own auto-instrumentation."""

import json
import re
import sys
from pathlib import Path

import pytest
from conftest import PROGRAMS

MANUAL = (Path(__file__).parents[2] / "docs/serving.md").read_text()
PYTHON = [
    Path(sys.executable).parent / "opentelemetry-instrument",
    sys.executable,
    PROGRAMS / "agent.py",
    "chat",
]
NODE = ["node", "--require", "@opentelemetry/auto-instrumentations-node/register", "agent.js"]
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# The resource detectors for clouds would ask their metadata addresses.
QUIET = {"OTEL_NODE_RESOURCE_DETECTORS": "env", "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": "llama_index"}


@pytest.mark.parametrize(
    ("command", "capture"), [(PYTHON, "SPAN_ONLY"), (PYTHON, "EVENT_ONLY"), (NODE, "true")]
)
def test_the_prompt_and_the_answer_are_recorded(served, models, command, capture):
    documented = dict(re.findall(r'^\$ export (OTEL_\w+)="?(.*?)"?$', MANUAL, re.MULTILINE))
    token = served.run("token", "create", "--role", "append").strip()
    settings = {
        name: value.replace("http://127.0.0.1:4318", served.url).replace("$STEPSEAL_TOKEN", token)
        for name, value in documented.items()
    }
    assert f"`{capture}`" in MANUAL
    (served.folder / "agent.js").symlink_to(PROGRAMS / "agent.js")
    settings |= QUIET | {CAPTURE: capture, "NODE_PATH": str(PROGRAMS / "node_modules")}
    status, _, errors = served.finish(*command, "m", **settings)
    assert (status, errors) == (0, "")
    last = served.nodes("--kind", "llm_call")[-1]
    chat = json.loads(served.run("export", "--run", last["run"], "--format", "messages"))
    assert [message["role"] for message in chat] == ["system", "user", "assistant", "tool", "assistant"]
    assert chat[1]["content"] == "Is it sunny?" and chat[4]["content"].startswith("Skål")
