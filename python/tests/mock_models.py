"""A loopback server that answers as OpenAI's and Anthropic's APIs do.

Its model asks for the weather if it has tools and no result yet. Each answer differs from all before it.
The model "parallel" asks about three cities at once.
"""

import http.server
import json
import secrets
import threading
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def pieces(text: str) -> list[str]:
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def new_id() -> str:
    return secrets.token_hex(6)


def text_for(request: Json) -> str | None:
    """Returns the model's answer, or None if it calls its tool."""
    if request.get("tools") and "Sunny" not in json.dumps(request):
        return None
    text = f"Skål, kari@example.no! It is sunny, {new_id()}."
    wants_json = "json_schema" in json.dumps(request)
    return json.dumps({"summary": text}) if wants_json else text


def arguments_for(request: Json) -> list[str]:
    """Returns the arguments of each call that the model makes of its tool."""
    cities = ["Oslo", "Rome", "Lima"] if request["model"] == "parallel" else ["Oslo"]
    return [json.dumps({"city": city}) for city in cities]


def chat(request: Json) -> tuple[Json, Iterator[Json]]:
    text = text_for(request)
    calls: list[Json] = [
        {"id": f"call_{new_id()}", "type": "function", "function": {"name": "weather", "arguments": given}}
        for given in ([] if text else arguments_for(request))
    ]
    message = {"role": "assistant", "content": text} | ({} if text else {"tool_calls": calls})
    common = {"id": f"chatcmpl-{new_id()}", "created": 1, "model": "mock-1"}
    usage = {
        "prompt_tokens": 12,
        "completion_tokens": 3,
        "total_tokens": 15,
        "prompt_tokens_details": {"cached_tokens": 8},
    }
    reason = "stop" if text else "tool_calls"

    def chunk(delta: Json, reason: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return common | {"object": "chat.completion.chunk", "choices": [choice]}

    def events() -> Iterator[Json]:
        yield chunk({"role": "assistant", "content": "" if text else None})
        yield from (chunk({"content": piece}) for piece in pieces(text or ""))
        for index, call in enumerate(calls):
            begun = {"index": index, "function": {"name": "weather", "arguments": ""}}
            yield chunk({"tool_calls": [call | begun]})
            for piece in pieces(call["function"]["arguments"]):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        yield chunk({}, reason)
        yield chunk({}) | {"choices": [], "usage": usage}

    choice = {"index": 0, "message": message, "finish_reason": reason}
    return common | {"object": "chat.completion", "choices": [choice], "usage": usage}, events()


def responses(request: Json) -> tuple[Json, Iterator[Json]]:
    text = text_for(request)
    part: Json = {"type": "output_text", "text": text, "annotations": []}
    kinds: list[Json] = [
        {"type": "function_call", "call_id": f"call_{new_id()}", "name": "weather", "arguments": given}
        for given in arguments_for(request)
    ]
    if text:
        kinds = [{"type": "message", "role": "assistant", "content": [part]}]
    items = [{"id": new_id(), "status": "completed"} | kind for kind in kinds]
    usage = {
        "input_tokens": 12,
        "output_tokens": 3,
        "total_tokens": 15,
        "input_tokens_details": {"cached_tokens": 8, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    begun = {"id": f"resp_{new_id()}", "object": "response", "created_at": 1, "model": "mock-1", "output": []}
    begun |= {"status": "in_progress", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = begun | {"status": "completed", "output": items, "usage": usage}

    def item_events(index: int, item: Json) -> Iterator[Json]:
        place = {"output_index": index, "item_id": item["id"]}
        empty: Json = {"content": []} if text else {"arguments": ""}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        delta: Json = {"type": "response.function_call_arguments.delta"}
        if text:
            added = {"type": "response.content_part.added", "content_index": 0, "part": part | {"text": ""}}
            yield place | added
            delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
        yield from (place | delta | {"delta": piece} for piece in pieces(text or item["arguments"]))
        yield {"type": "response.output_item.done", "output_index": index, "item": item}

    def events() -> Iterator[Json]:
        yield {"type": "response.created", "response": begun}
        for index, item in enumerate(items):
            yield from item_events(index, item)
        yield {"type": "response.completed", "response": whole}

    return whole, (event | {"sequence_number": number} for number, event in enumerate(events()))


def messages(request: Json) -> tuple[Json, Iterator[Json]]:
    text = text_for(request)
    blocks: list[Json] = [
        {"type": "tool_use", "id": f"toolu_{new_id()}", "name": "weather", "input": json.loads(given)}
        for given in arguments_for(request)
    ]
    if text:
        blocks = [{"type": "text", "text": text}]
    usage = {"input_tokens": 4, "cache_read_input_tokens": 8, "output_tokens": 1}
    begun = {
        "id": f"msg_{new_id()}",
        "type": "message",
        "role": "assistant",
        "model": "mock-1",
        "content": [],
    }
    ending = {"stop_reason": "end_turn" if text else "tool_use", "stop_sequence": None}

    def events() -> Iterator[Json]:
        yield {"type": "message_start", "message": begun | {"usage": usage}}
        empty: Json = {"text": ""} if text else {"input": {}}
        for index, block in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for piece in pieces(text or json.dumps(block["input"])):
                delta = (
                    {"type": "text_delta", "text": piece}
                    if text
                    else {"type": "input_json_delta", "partial_json": piece}
                )
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 3}}
        yield {"type": "message_stop"}

    return begun | ending | {"content": blocks, "usage": usage | {"output_tokens": 3}}, events()


class MockModels(http.server.ThreadingHTTPServer):
    """The server, which counts its requests.

    The model "busy" refuses, "broken" reports an error midway, and "cut" loses its connection midway.
    """

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests = 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Handler(http.server.BaseHTTPRequestHandler):
    server: MockModels

    def do_POST(self) -> None:
        self.server.requests += 1
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        error = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}
        if request["model"] == "busy":
            return self.reply(429, "application/json", json.dumps(error))
        api = {"completions": chat, "responses": responses, "messages": messages}
        whole, streamed = api[self.path.partition("?")[0].rpartition("/")[2]](request)
        if not request.get("stream"):
            return self.reply(200, "application/json", json.dumps(whole))
        events = [*list(streamed)[:4], error] if request["model"] == "broken" else list(streamed)
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        body = "".join(
            f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True)
        )
        if request["model"] == "cut":
            return self.cut_short(body.encode())
        self.reply(200, "text/event-stream", body + ("data: [DONE]\n\n" if "choices" in whole else ""))

    def cut_short(self, body: bytes) -> None:
        half = body[: len(body) // 2]
        head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        self.wfile.write(b"%s%x\r\n%s\r\n" % (head, len(half), half))

    def reply(self, status: int, media_type: str, body: str) -> None:
        self.send_response(status)
        self.send_header("content-type", media_type)
        self.send_header("retry-after", "7")
        self.send_header("set-cookie", "session=hunter2")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *_: object) -> None:
        pass
