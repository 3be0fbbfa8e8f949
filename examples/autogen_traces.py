"""Records an AutoGen agent through OpenTelemetry. The OTEL_EXPORTER_OTLP_* variables name the server."""

import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, ModelInfo, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)


def weather(city: str) -> str:
    """Says what the weather is."""
    return f"Sunny in {city}"


call = FunctionCall(id="1", name="weather", arguments='{"city": "Oslo"}')
script = [
    CreateResult(finish_reason="function_calls", content=[call], usage=RequestUsage(9, 3), cached=False)
]
abilities = ModelInfo(
    vision=False, function_calling=True, json_output=False, family="unknown", structured_output=False
)
agent = AssistantAgent("planner", ReplayChatCompletionClient(script, abilities), tools=[weather])
print(asyncio.run(agent.run(task="How is the weather in Oslo?")).messages[-1].to_text())
