import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from stepseal.langchain import StepsealHandler


@pytest.fixture(params=["sync", "async"])
def invoke(request, log):
    def run(runnable, input):
        config = {"callbacks": [StepsealHandler(log)]}
        with log.run("trip"):
            if request.param == "sync":
                return runnable.invoke(input, config)
            return asyncio.run(runnable.ainvoke(input, config))

    return run


@tool
def weather(city: str) -> str:
    """Says what the weather is."""
    if city == "Atlantis":
        raise LookupError(city)
    return f"Sunny in {city}"


def test_a_chain_is_its_steps_in_turn(log, invoke, causes):
    usage = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    model = GenericFakeChatModel(messages=iter([AIMessage("Sunny", usage_metadata=usage)]))
    chain = ChatPromptTemplate([("user", "Weather in {city}?")]) | model | StrOutputParser()
    assert invoke(chain, {"city": "Oslo"}) == "Sunny"
    (call,) = log.nodes("trip", kind="llm_call")
    assert call.input == {"messages": [{"role": "user", "content": "Weather in Oslo?"}]}
    assert (call.output["content"], call.meta["input_tokens"]) == ("Sunny", 5)
    assert call.within == log.node("trip").key
    assert causes()["StrOutputParser"] == {"GenericFakeChatModel"}


def test_an_error_is_recorded_and_raised(log, invoke):
    with pytest.raises(LookupError):
        invoke(weather, {"city": "Atlantis"})
    assert (log.node("trip").status, log.node("trip").input) == ("error", {"city": "Atlantis"})


def test_parallel_nodes_of_a_graph_are_siblings(invoke, causes):
    class State(TypedDict):
        seen: Annotated[list[str], operator.add]

    graph = StateGraph(State)
    for name in ["plan", "a", "b", "join"]:
        graph.add_node(name, lambda _, name=name: {"seen": [name]})
    graph.add_edge(START, "plan").add_edge("plan", "a").add_edge("plan", "b").add_edge(["a", "b"], "join")
    assert invoke(graph.compile(), {"seen": []})["seen"] == ["plan", "a", "b", "join"]
    found = causes()
    assert (found["a"], found["b"], found["join"]) == ({"plan"}, {"plan"}, {"a", "b"})


def test_an_agents_tool_calls_are_siblings_and_cause_its_answer(log, invoke):
    calls = [{"name": "weather", "args": {"city": city}, "id": city} for city in ["Oslo", "Rome"]]
    model = GenericFakeChatModel(messages=iter([AIMessage("", tool_calls=calls), "Both are sunny."]))
    graph = StateGraph(MessagesState)
    graph.add_node("agent", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", ToolNode([weather]))
    graph.add_edge(START, "agent").add_conditional_edges("agent", tools_condition).add_edge("tools", "agent")
    invoke(graph.compile(), {"messages": [("user", "Oslo or Rome?")]})
    first, second = log.nodes(kind="tool_call")
    assert first.parents == second.parents
    assert {first.output, second.output} == {"Sunny in Oslo", "Sunny in Rome"}
    assert {first.id, second.id} <= {step.id for step in log.trace(log.nodes(kind="llm_call")[-1])}


def test_a_wrapped_model_is_within_its_node_and_replays(log):
    answers = ["Sunny"]
    model = log.step(lambda messages: AIMessage(answers.pop()), name="model")
    graph = StateGraph(MessagesState).add_node("agent", lambda state: {"messages": model(state["messages"])})
    graph = graph.add_edge(START, "agent").compile()

    def ask():
        return graph.invoke({"messages": [("user", "Oslo?")]}, {"callbacks": [StepsealHandler(log)]})[
            "messages"
        ][-1].content

    with log.run("trip"):
        ask()
    call, node, _ = log.nodes("trip")
    assert call.within == node.key and call.id in node.parents
    for options in [{}, {"until": node, "fork": "retry"}]:
        with log.replay("trip", **options):
            assert ask() == "Sunny"


def test_a_stream_is_recorded_with_its_input(log, causes):
    chain = (
        ChatPromptTemplate([("user", "{city}?")])
        | GenericFakeChatModel(messages=iter(["Very sunny"]))
        | StrOutputParser()
    )
    assert "".join(chain.stream({"city": "Oslo"}, {"callbacks": [StepsealHandler(log)]})) == "Very sunny"
    assert (
        log.node("main").input == {"city": "Oslo"} and "GenericFakeChatModel" in causes()["StrOutputParser"]
    )


def test_a_run_that_is_named_after_a_prompt_has_that_name_in_meta(log, invoke):
    invoke(StrOutputParser().with_config(run_name="Write to Kari Nordmann"), "Sunny")
    (step,) = log.nodes()
    assert (step.name, step.meta["stepseal.name"]) == ("chain", "Write to Kari Nordmann")


def test_a_handled_failure_and_an_artifact_are_recorded(log, invoke):
    @tool(response_format="content_and_artifact")
    def chart(city: str) -> tuple[str, list[int]]:
        """Draws the weather."""
        if city == "Atlantis":
            raise ToolException("Under water.")
        return "Drawn.", [1, 2]

    chart.handle_tool_error = True
    for city in ["Oslo", "Atlantis"]:
        invoke(chart, {"type": "tool_call", "name": "chart", "args": {"city": city}, "id": city})
    drawn, failed = log.nodes()
    assert (drawn.status, drawn.meta["artifact"], drawn.meta["call_id"]) == ("ok", [1, 2], "Oslo")
    assert (failed.status, failed.output) == ("error", "Under water.")


def test_reasoning_invalid_tool_calls_and_metadata_are_recorded(log):
    answer = AIMessage(
        [{"type": "reasoning", "reasoning": "in a block"}, {"type": "text", "text": "Sunny"}],
        additional_kwargs={"reasoning_content": "beside the content"},
        invalid_tool_calls=[{"name": "weather", "args": "{broken", "id": "1", "error": None}],
    )
    config = {"callbacks": [StepsealHandler(log)], "metadata": {"user": "u1", "api_key": "hunter2"}}
    GenericFakeChatModel(messages=iter([answer])).invoke("Oslo?", config)
    assert all(log.search(text) for text in ["in a block", "beside the content", "{broken"])
    assert log.node("main").meta["metadata"]["user"] == "u1" and not log.search("hunter2")


def test_a_replay_warns_of_a_model_that_is_not_wrapped(log):
    def ask():
        GenericFakeChatModel(messages=iter(["Sunny"])).invoke("Oslo?", {"callbacks": [StepsealHandler(log)]})

    ask()
    with pytest.warns(match="really ran"), log.replay("main"):
        ask()
