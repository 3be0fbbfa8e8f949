"""An MCP client on the official SDK. It takes a mode, a city or "model", and the server's command."""

import asyncio
import json
import sys
from typing import Any

import openai
from mcp import Client, StdioServerParameters


async def show_progress(progress: float, total: float | None, message: str | None) -> None:
    print("progress", progress, total)


async def ask_model(client: Client) -> None:
    completions: Any = openai.OpenAI(max_retries=0).chat.completions
    tools = [{"type": "function", "function": {"name": "weather"}}]
    messages: list[Any] = [{"role": "user", "content": "Is it sunny?"}]
    while (
        answer := completions.create(model="parallel", messages=messages, tools=tools).choices[0].message
    ).tool_calls:
        calls = [
            client.call_tool("weather", json.loads(call.function.arguments)) for call in answer.tool_calls
        ]
        results: list[Any] = await asyncio.gather(*calls)
        messages.append(answer)
        for call, result in zip(answer.tool_calls, results, strict=True):
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})
    print(answer.content)


async def main(mode: str, city: str, command: str, *arguments: str) -> None:
    async with Client(StdioServerParameters(command=command, args=list(arguments)), mode=mode) as client:
        print(client.protocol_version, [tool.name for tool in (await client.list_tools()).tools])
        if city == "model":
            return await ask_model(client)
        print((await client.call_tool("weather", {"city": city}, progress_callback=show_progress)).content)
        print((await client.call_tool("fail", {})).is_error)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
