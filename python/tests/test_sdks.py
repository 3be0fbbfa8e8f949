"""What the OpenAI and Anthropic SDKs return and raise, other than whole answers."""

import asyncio

import anthropic
import openai
import pytest

import stepseal

REQUEST = {"model": "mock", "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 9}


@pytest.fixture
def create(log, models):
    return log.step(openai.OpenAI(max_retries=0).chat.completions.create)


def texts(stream):
    return [chunk.choices[0].delta.content for chunk in stream if chunk.choices]


def test_a_stream_is_stored_as_its_whole_message_and_replays_chunk_for_chunk(log, create):
    chunks = list(create(**REQUEST, stream=True))
    (choice,) = log.node("main").output["choices"]
    assert choice["message"] == {"role": "assistant", "content": "".join(filter(None, texts(chunks)))}
    with log.replay("main"):
        assert list(create(**REQUEST, stream=True)) == chunks


def test_a_mask_reaches_text_that_a_stream_cut_into_pieces(log, create, command):
    command("config", "mask", "emails")
    assert "kari@example.no" in "".join(filter(None, texts(create(**REQUEST, stream=True))))
    assert not log.search("example.no") and "i@exa" not in command("export")
    with log.replay("main"):
        replayed = "".join(filter(None, texts(create(**REQUEST, stream=True))))
    assert replayed == log.node("main").output["choices"][0]["message"]["content"]


@pytest.mark.parametrize("leave", ["close", "drop", "close the log"])
def test_a_stream_that_is_left_early_is_recorded_as_far_as_it_was_read(log, create, leave):
    stream = create(**REQUEST, stream=True)
    read = texts([next(stream), next(stream)])
    assert log.nodes() == []
    if leave == "drop":
        del stream
    else:
        (stream if leave == "close" else log).close()
    step = log.node("main")
    assert step.meta["closed"] and step.output["choices"][0]["message"]["content"] == read[1]
    with log.replay("main"):
        again = create(**REQUEST, stream=True)
        assert texts([next(again), next(again)]) == read
        with pytest.raises(stepseal.ReplayError, match="closed here"):
            next(again)


def test_a_stream_that_breaks_replays_its_events_and_then_its_error(log, create):
    def read():
        chunks = []
        with pytest.raises(openai.APIError, match="Slow down"):
            chunks.extend(create(**REQUEST | {"model": "broken"}, stream=True))
        return chunks

    recorded = read()
    with log.replay("main"):
        assert read() == recorded and len(recorded) == 4
    assert log.node("main").status == "error"


def test_a_replayed_api_error_has_its_response(log, create, command):
    def refusal():
        with pytest.raises(openai.RateLimitError) as raised:
            create(**REQUEST | {"model": "busy"})
        response = raised.value.response
        return response.status_code, response.headers["retry-after"], response.json(), response.request.url

    recorded = refusal()
    with log.replay("main"):
        assert refusal() == recorded
    assert (log.node("main").kind, log.node("main").meta["model"]) == ("llm_call", "busy")
    assert "hunter2" not in command("export")


def test_a_manager_whose_request_fails_raises_on_entry(log, models):
    stream = log.step(anthropic.AsyncAnthropic(max_retries=0).messages.stream)

    async def refusal():
        manager = stream(**REQUEST | {"model": "busy"})
        with pytest.raises(anthropic.RateLimitError):
            await manager.__aenter__()

    asyncio.run(refusal())
    with log.replay("main"):
        asyncio.run(refusal())
    assert models.requests == 1


def test_unset_arguments_are_not_stored_and_an_upgrade_may_add_some(log, create):
    answer = create(**REQUEST, seed=openai.omit)
    assert log.node("main").input == REQUEST

    def upgraded(*, model, messages, max_tokens=openai.omit, verbosity=openai.omit, extra_new=None):
        raise AssertionError

    with log.replay("main"):
        assert log.step(upgraded, name="create")(**REQUEST) == answer


def test_a_recording_that_holds_unset_arguments_still_matches(log, create):
    unset = {"seed": openai.omit, "timeout": openai.not_given, "extra_headers": None}
    log.append("tool_call", name="create", input=REQUEST | unset, output="recorded")
    with log.replay("main"):
        assert create(**REQUEST) == "recorded"
