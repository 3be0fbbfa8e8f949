"""An agent on the official SDKs that knows nothing of Stepseal. It takes an API, a model and "stream"."""

import json
import sys
from typing import Any

import anthropic
import openai

QUESTION = {"role": "user", "content": "Is it sunny?"}
SCHEMA = {"type": "object", "properties": {"city": {"$ref": "#/$defs/city"}}, "$defs": {"city": {}}}


def weather(arguments: dict[str, str]) -> str:
    return f"Sunny in {arguments['city']}"


def chat(model: str, streams: bool) -> None:
    client: Any = openai.OpenAI(max_retries=0).chat.completions
    messages: list[Any] = [{"role": "system", "content": "Be brief."}, QUESTION]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    while True:
        if streams:
            with client.stream(model=model, messages=messages, tools=tools) as stream:
                for event in stream:
                    print(event.type)
                answer = stream.get_final_completion().choices[0].message
        else:
            answer = client.create(model=model, messages=messages, tools=tools).choices[0].message
        print(answer.to_json())
        if not answer.tool_calls:
            return
        messages.append(answer.model_dump(exclude_none=True))
        for call in answer.tool_calls:
            result = weather(json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def responses(model: str, streams: bool) -> None:
    client: Any = openai.OpenAI(max_retries=0).responses
    request = {"model": model, "instructions": "Be brief.", "input": [QUESTION]}
    request["tools"] = [{"type": "function", "name": "weather", "parameters": SCHEMA}]
    while True:
        if streams:
            with client.stream(**request) as stream:
                for event in stream:
                    print(event.type)
                answer = stream.get_final_response()
        else:
            answer = client.create(**request)
        print(answer.id, answer.output_text)
        calls = [item for item in answer.output if item.type == "function_call"]
        if not calls:
            return
        request["previous_response_id"] = answer.id
        request["input"] = [
            {
                "type": "function_call_output",
                "call_id": call.call_id,
                "output": weather(json.loads(call.arguments)),
            }
            for call in calls
        ]


def messages(model: str, streams: bool) -> None:
    client: Any = anthropic.Anthropic(max_retries=0).messages
    history: list[Any] = [QUESTION]
    request = {"model": model, "max_tokens": 9, "system": "Be brief.", "messages": history}
    request["tools"] = [{"name": "weather", "input_schema": SCHEMA}]
    while True:
        if streams:
            with client.stream(**request) as stream:
                for event in stream:
                    print(event.type)
                answer = stream.get_final_message()
        else:
            answer = client.create(**request)
        print(answer.to_json())
        calls = [block for block in answer.content if block.type == "tool_use"]
        if not calls:
            return
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": weather(call.input)} for call in calls
        ]
        history += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": results}]


if __name__ == "__main__":
    try:
        {"chat": chat, "responses": responses, "messages": messages}[sys.argv[1]](
            sys.argv[2], "stream" in sys.argv
        )
    except (openai.APIStatusError, anthropic.APIStatusError) as refusal:
        print(refusal, refusal.response.headers["retry-after"])
        sys.exit(7)
    except Exception as error:
        print(type(error).__name__, error)
        sys.exit(8)
