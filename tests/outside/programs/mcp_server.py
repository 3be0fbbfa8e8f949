"""An MCP server on the official SDK. It leaves a file `started` behind."""

from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("skies")


@server.tool()
async def weather(city: str, context: Context) -> str:
    await context.report_progress(1, 2)
    return f"Sunny in {city}"


@server.tool()
def fail() -> str:
    raise ValueError("the sky has fallen")


if __name__ == "__main__":
    Path("started").touch()
    server.run()
