"""A crew with an MCP server, and what became of its calls and sessions."""

import sys
from pathlib import Path

from orchestrator import Agent, Crew, MCPServer
from tests.agents import bare_mcp_server


def stdio(**options):
    command = [sys.executable, "-S", bare_mcp_server.__file__, str(Path.cwd())]
    return MCPServer(command=command, **options)


def crew(server, policy=None, **agent):
    return Crew("c", agents=[Agent("ann", mcp=server, policy=policy, **agent)], max_retries=0)


def session_events(run):
    return [event.type for event in run.events() if event.type.startswith("mcp:")]


def calls():
    return Path("calls").read_text().split() if Path("calls").exists() else []
