"""The console, the HTTP API and the chat protocols: a thin layer over `Client`."""

from orchestrator.console.server import create_app

__all__ = ["create_app"]
