"""A real MCP server. With a port, it speaks HTTP; else stdio."""

import os
import sys
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("till")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    with Path("calls").open("a") as calls:
        calls.write("add\n")
    return a + b


@server.tool(name="env.get")
def get(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[-1].isdigit():
        server.run("streamable-http", port=int(sys.argv[-1]))
    else:
        server.run()
