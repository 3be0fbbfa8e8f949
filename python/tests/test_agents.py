"""Agents that are written with real SDKs and frameworks, recorded against a mock and replayed."""

import json
import pathlib

import pytest

PROLOGUE = """
import asyncio, json, sys
import stepseal

log, ran = stepseal.open(), []
QUESTION = {"role": "user", "content": "Weather in Oslo?"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}

@log.step
def weather(city: str) -> str:
    '"Says what the weather is."'
    ran.append(city)
    return f"Sunny in {city}"
"""

EPILOGUE = """
results = {}
for name, agent in AGENTS.items():
    with getattr(log, sys.argv[1])(name):
        results[name] = asyncio.run(agent()) if inspect.iscoroutinefunction(agent) else agent()
print(json.dumps([results, len(ran)]))
"""

OPENAI = """
import openai, pydantic

client, async_client = openai.OpenAI(), openai.AsyncOpenAI()
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA, "strict": True}}]

def converse(ask):
    messages = [QUESTION]
    while (message := ask(model="mock", messages=messages, tools=TOOLS)).tool_calls:
        (call,) = message.tool_calls
        result = weather(**json.loads(call.function.arguments))
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
    return message.content

def plain():
    return converse(lambda **request: log.step(client.chat.completions.create)(**request).choices[0].message)

def helper():
    def ask(**request):
        with log.step(client.chat.completions.stream)(**request) as stream:
            return stream.get_final_completion().choices[0].message
    return converse(ask)

async def streamed():
    create = log.step(async_client.chat.completions.create)
    messages = [QUESTION, {"role": "user", "content": weather("Oslo")}]
    stream = await create(model="mock", messages=messages, stream=True)
    assert isinstance(stream, openai.AsyncStream) and stream.response.status_code == 200
    return "|".join([chunk.choices[0].delta.content or "" async for chunk in stream if chunk.choices])

class Report(pydantic.BaseModel):
    summary: str

@log.step
def report(question):
    return client.chat.completions.parse(model="mock", messages=[question], response_format=Report)

def parsed():
    weather("Oslo")
    return report(QUESTION).choices[0].message.parsed.summary

async def parsed_stream():
    request = {"model": "mock", "input": weather("Oslo"), "text_format": Report}
    async with log.step(async_client.responses.stream)(**request) as stream:
        return (await stream.get_final_response()).output_parsed.summary

def responses():
    items, create = [QUESTION], log.step(client.responses.create)
    tools = [{"type": "function", **TOOLS[0]["function"]}]
    *_, last = create(model="mock", input=items, tools=tools, stream=True)
    (call,) = last.response.output
    items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": weather("Oslo")}]
    return create(model="mock", input=items, tools=tools, instructions="Be brief.").output_text

AGENTS = {agent.__name__: agent for agent in [plain, helper, streamed, parsed, parsed_stream, responses]}
"""

ANTHROPIC = """
import anthropic

client, async_client = anthropic.Anthropic(), anthropic.AsyncAnthropic()
REQUEST = {"model": "mock", "max_tokens": 99, "system": "Be brief."}

def converse(ask):
    messages, tools = [QUESTION], [{"name": "weather", "input_schema": SCHEMA}]
    while (message := ask(**REQUEST, messages=messages, tools=tools)).stop_reason == "tool_use":
        (call,) = message.content
        result = {"type": "tool_result", "tool_use_id": call.id, "content": weather(**call.input)}
        messages += [{"role": "assistant", "content": message.content}, {"role": "user", "content": [result]}]
    return message.content[0].text

def plain():
    return converse(log.step(client.messages.create))

def helper():
    def ask(**request):
        with log.step(client.messages.stream)(**request) as stream:
            return stream.get_final_message()
    return converse(ask)

@log.step
def tell(text):
    return async_client.messages.stream(**REQUEST, messages=[{"role": "user", "content": text}])

async def text_stream():
    async with tell(weather("Oslo")) as stream:
        return "|".join([text async for text in stream.text_stream])

def streamed():
    messages = [{"role": "user", "content": weather("Oslo")}]
    with log.step(client.messages.create)(**REQUEST, messages=messages, stream=True) as events:
        return "|".join(event.delta.text for event in events if event.type == "content_block_delta")

AGENTS = {agent.__name__: agent for agent in [plain, helper, text_stream, streamed]}
"""

PYDANTIC_AI = """
import anthropic, openai
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

def with_openai():
    client = openai.AsyncOpenAI()
    client.chat.completions.create = log.step(client.chat.completions.create, ignore="extra_headers")
    return Agent(OpenAIChatModel("mock", provider=OpenAIProvider(openai_client=client)), tools=[weather])

def with_anthropic():
    client = anthropic.AsyncAnthropic()
    client.beta.messages.create = log.step(client.beta.messages.create, ignore="extra_headers")
    return Agent(AnthropicModel("mock", provider=AnthropicProvider(anthropic_client=client)), tools=[weather])

AGENTS = {}
for make in [with_openai, with_anthropic]:
    async def plain(make=make):
        return (await make().run("Weather in Oslo?")).output

    async def streamed(make=make):
        async with make().run_stream("Weather in Oslo?") as result:
            return "|".join([text async for text in result.stream_text(delta=True, debounce_by=None)])

    AGENTS |= {make.__name__: plain, f"{make.__name__}_streamed": streamed}
"""

LANGGRAPH = """
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from stepseal.langchain import StepsealHandler

tools = [tool(weather)]
model = ChatOpenAI(model="mock", stream_usage=True).bind_tools(tools)

@log.step(kind="llm_call")
def ask(messages):
    return model.invoke(messages)

graph = StateGraph(MessagesState).add_node("agent", lambda state: {"messages": ask(state["messages"])})
graph.add_node("tools", ToolNode(tools))
graph.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
graph, config = graph.compile(), {"callbacks": [StepsealHandler(log)]}

def plain():
    return graph.invoke({"messages": [QUESTION]}, config)["messages"][-1].content

async def streamed():
    items = graph.astream({"messages": [QUESTION]}, config, stream_mode="messages")
    return "".join([message.content async for message, _ in items if message.type != "tool"])

AGENTS = {"plain": plain, "streamed": streamed}
"""


@pytest.mark.parametrize("program", ["OPENAI", "ANTHROPIC", "PYDANTIC_AI", "LANGGRAPH"])
def test_an_agent_replays_in_a_new_process_with_no_live_call(log, python, command, models, program):
    pathlib.Path("agent.py").write_text(f"import inspect{PROLOGUE}{globals()[program]}{EPILOGUE}")
    strictly = ["-W", "error::UserWarning", "agent.py"]
    recorded, tool_calls = json.loads(python(*strictly, "record"))
    requests = models.requests
    assert tool_calls == len(recorded) and requests >= len(recorded)
    assert json.loads(python(*strictly, "replay")) == [recorded, 0]
    assert models.requests == requests

    calls = log.nodes(kind="llm_call")
    assert (len(calls), len(log.nodes(kind="tool_call"))) == (requests, tool_calls)
    usage = {"model": "mock-1", "input_tokens": 12, "output_tokens": 3, "cached_tokens": 8}
    assert all(call.meta.items() >= usage.items() and "closed" not in call.meta for call in calls)
    assert "hunter2" not in command("export")
    for run, answer in recorded.items():
        text = answer.replace("|", "")
        *earlier, last = log.messages(run)
        said = json.loads(last["content"])["summary"] if run.startswith("parsed") else last["content"]
        assert (last["role"], said) == ("assistant", text), run
        assert log.search(text, run, kind="llm_call")
        if len(log.nodes(run, kind="llm_call")) == 2:
            kinds = [step.kind for step in log.trace(log.nodes(run, kind="llm_call")[-1])]
            assert [kind for kind in kinds if kind.endswith("call")] == [
                "llm_call",
                "tool_call",
                "llm_call",
            ], run
            question, asking, result = earlier[-3:]
            (call,) = asking["tool_calls"]
            assert (question["content"], json.loads(call["function"]["arguments"])) == (
                "Weather in Oslo?",
                {"city": "Oslo"},
            )
            assert (
                result.items()
                >= {"role": "tool", "tool_call_id": call["id"], "content": "Sunny in Oslo"}.items()
            )
