"""A proxy on loopback that can be made to fail. It is a process, so that the test can't slow it."""

import asyncio
import signal
import socket
import struct
import subprocess
import sys


class Proxy:
    def __init__(self, server_port):
        command = [sys.executable, "-IS", __file__, str(server_port)]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
        self.port = int(self._process.stdout.readline())

    def reset(self):
        """Reset every connection, and let new ones through."""
        self._order("reset")

    def refuse(self):
        """Reset every connection, and each new one too."""
        self._order("refuse")

    def hang(self):
        """Leave every connection open, and pass nothing on."""
        self._process.send_signal(signal.SIGSTOP)

    def heal(self):
        self._process.send_signal(signal.SIGCONT)
        self._order("heal")

    def close(self):
        self._process.kill()
        self._process.communicate()

    def _order(self, order):
        print(order, file=self._process.stdin)
        assert self._process.stdout.readline() == "done\n"


def _reset(writer):
    if not writer.is_closing():
        no_linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
    writer.transport.abort()


async def _pass_on(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()
    except OSError:
        _reset(writer)


async def _serve(server_port):
    ends, is_refusing = set(), False

    async def relay(from_client, to_client):
        if is_refusing:
            _reset(to_client)
            return
        ends.add(to_client)
        try:
            from_server, to_server = await asyncio.open_connection("127.0.0.1", server_port)
        except OSError:
            _reset(to_client)
        else:
            ends.add(to_server)
            await asyncio.gather(_pass_on(from_client, to_server), _pass_on(from_server, to_client))
            ends.discard(to_server)
        ends.discard(to_client)

    listener = await asyncio.start_server(relay, "127.0.0.1", 0)
    print(listener.sockets[0].getsockname()[1], flush=True)
    while order := (await asyncio.to_thread(sys.stdin.readline)).strip():
        is_refusing = order == "refuse"
        if order != "heal":
            for end in list(ends):
                _reset(end)
            await asyncio.sleep(0)  # in which the sockets are closed
        print("done", flush=True)


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1])))
