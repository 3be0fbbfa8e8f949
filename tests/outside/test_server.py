"""The server as outside tools see it."""

import json
import subprocess
import sys
from urllib.parse import quote

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

AGENT = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

# Each span goes alone as it ends, so children first, and then again in a batch.
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("agent")
with tracer.start_as_current_span("trip", attributes={"gen_ai.operation.name": "invoke_agent"}):
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 12}
    odd = {"ratio": float("nan"), "half": 0.5, "list": [1, None, 2], "flag": False}
    odd |= {"raw": b"\\xff", "none": ""}
    with tracer.start_as_current_span("chat", attributes=chat | odd) as span:
        span.add_event("first token")
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
    try:
        with tracer.start_as_current_span("tool", attributes=tool | {"gen_ai.tool.call.arguments": "OSL"}):
            raise TimeoutError("no flights")
    except TimeoutError:
        pass
provider.shutdown()
"""


@pytest.mark.parametrize("more", [{}, {"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}])
def test_the_official_sdk_delivers_a_trace_that_is_stored_once_and_proves(served, more):
    token = served.run("token", "create", "--role", "append").strip()
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": served.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{token}",
    }
    agent = subprocess.run(
        [sys.executable, "-c", AGENT], env=env | more, capture_output=True, text=True, check=True
    )
    assert agent.stderr == ""

    chat, tool, trip = served.ask(f"/v1/nodes?writer={token.split('_')[1]}")
    assert (chat["kind"], tool["kind"], tool["name"], tool["status"]) == (
        "llm_call",
        "tool_call",
        "search",
        "error",
    )
    assert tool["parents"] == [chat["id"]] and tool["id"] in trip["parents"] and tool["within"] == trip["key"]
    assert all(kept in json.dumps(chat) for kept in ["NaN", "0.5", "[1, null, 2]", "false", "first token"])
    proof = served.run("--log", served.url, "--token", served.token, "prove", tool["id"], "--reveal", "input")
    verdict = json.loads(served.run("verify", "-", "--key", served.key, "--json", given=proof))
    assert verdict["verified"] and verdict["node"]["input"] == "OSL"


def test_answers_fit_the_openapi_document(served):
    document = served.ask("/openapi.json")
    validate(document)
    steps = [{"kind": "message", "key": run, "run": run, "output": {"said": run}} for run in "ab"]
    requests = {
        "/v1/append": steps,
        "/v1/import?name=chat": [{"role": "user", "content": "hello"}],
        "/v1/fork": {"node": "a", "run": "c"},
        "/v1/tag": {"node": "a", "name": "t"},
        "/v1/annotate": {"node": "a", "text": "fine"},
        "/v1/diff?a=a&b=b": None,
        "/v1/merge": {"into": "b", "from": "c", "strategy": "ours"},
        "/v1/pages/write": {"changes": [{"path": "p", "text": "x"}]},
        "/v1/snapshot": {"name": "s"},
        "/v1/pages/restore": {"all": True, "from": "s"},
        "/v1/page?path=p": None,
        "/v1/page/history?path=p": None,
        "/v1/coverage?sort=run&name=a": None,
        "/v1/seal": {},
        "/v1/tokens/create": {"roles": ["read"]},
        f"/v1/messages?run={quote('chat/0')}": None,
    }
    requests |= {f"/v1/{path}?node=c": None for path in ["node", "marks", "trace", "impact", "replay"]}
    lists = [
        "status",
        "runs",
        "epochs",
        "tags",
        "nodes",
        "follow",
        "export",
        "replica/log",
        "tokens",
        "pages",
        "snapshots",
    ]
    for path, body in (requests | {f"/v1/{path}": None for path in lists}).items():
        operation = document["paths"][path.split("?")[0]]["get" if body is None else "post"]
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        answer = served.ask(path, body)
        assert answer, path
        Draft202012Validator(schema | {"components": document["components"]}).validate(answer)
