"""MCP servers as a source of tools. Only `tools.py` can be imported without the extra `mcp`."""
