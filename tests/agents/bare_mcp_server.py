"""An MCP server written on the wire, for replies that the SDK's server never gives.

Run as a program it speaks stdio, with one session. `OverHttp` serves it on loopback.
"""

import json
import os
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HINTS = {
    "burn": {"destructiveHint": True},
    "write": {"readOnlyHint": False},
    "append": {"readOnlyHint": False, "destructiveHint": False},
    "reset": {"destructiveHint": True, "idempotentHint": True},
    "look": {"destructiveHint": True, "readOnlyHint": True},
}
NAMES = {"type": "object", "properties": {"name": {"pattern": r"^\p{L}+$"}}}
TOOLS = [
    *({"name": name, "annotations": hints} for name, hints in HINTS.items()),
    *({"name": name} for name in ("put", "pid", "reply", "hold")),
    {"name": "greet", "inputSchema": NAMES, "outputSchema": NAMES},
]


def text(said):
    return {"result": {"content": [{"type": "text", "text": said}]}}


def answer(request, basket):
    method, params = request["method"], request.get("params", {})
    reply = {"error": {"code": -32601, "message": "no such method"}}
    if method == "initialize":
        about = {"serverInfo": {"name": "bare", "version": "1"}, "capabilities": {"tools": {}}}
        reply = {"result": {"protocolVersion": "2025-06-18", **about}}
    elif method == "tools/list":
        reply = {"result": {"tools": [{"inputSchema": {"type": "object"}} | t for t in TOOLS]}}
    elif method == "tools/call":
        reply = called(params["name"], params.get("arguments", {}), basket)
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})


def called(name, arguments, basket):
    with Path("calls").open("a") as calls:
        calls.write(f"{name}\n")
    if arguments.get("exit"):
        os._exit(1)
    while name == "hold" and not Path("released").exists():
        time.sleep(0.01)
    if name == "put":
        basket.append(arguments["item"])
        return text(" ".join(basket))
    return arguments if name == "reply" else text(str(os.getpid()) if name == "pid" else "done")


class OverHttp(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.sessions, self.seen = {}, []
        self.refusal = lambda method, headers: None
        self.unknown_session = 404
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def send(self, status, body="", **headers):
        self.send_response(status)
        for name, value in (headers | {"content_length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        self.send(405)

    def do_DELETE(self):
        self.server.sessions.pop(self.headers["mcp-session-id"], None)
        self.send(200)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        server, session = self.server, self.headers["mcp-session-id"]
        server.seen.append(self.path)
        if status := server.refusal(request["method"], self.headers):
            return self.send(status, retry_after=30)
        if request["method"] == "initialize":
            server.sessions[session := uuid.uuid4().hex] = []
        if session not in server.sessions:
            error = {"code": -32000, "message": "No valid session ID"}
            body = json.dumps({"jsonrpc": "2.0", "id": None, "error": error})
            return self.send(server.unknown_session, body, content_type="application/json")
        if "id" not in request:
            return self.send(202)
        event = f"event: message\ndata: {answer(request, server.sessions[session])}\n\n"
        return self.send(200, event, content_type="text/event-stream", mcp_session_id=session)


if __name__ == "__main__":
    basket, writing = [], threading.Lock()

    def serve(request):
        line = answer(request, basket)
        with writing:
            print(line, flush=True)

    for request in map(json.loads, sys.stdin):
        if "id" in request:
            threading.Thread(target=serve, args=[request], daemon=True).start()
