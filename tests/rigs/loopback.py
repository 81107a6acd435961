"""A small HTTP server on the loopback address."""

import contextlib
import json
import queue
import random
import socket
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status, headers=(), *, body=None, length=None):
        data = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        if body is not None:
            self.send_header("Content-Type", "application/json")
        for name, value in {
            **dict(headers),
            "Content-Length": len(data) if length is None else length,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Loopback(ThreadingHTTPServer):
    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose


class SlowLine(socketserver.ThreadingTCPServer):
    """Passes bytes to a loopback server and back, each way `delay` seconds late, ± 15%."""

    daemon_threads = True

    def __init__(self, url, delay):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._port, self._delay, self.carried = int(url.rpartition(":")[2]), delay, 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, near, _):
        with socket.create_connection(("127.0.0.1", self._port)) as far:
            threading.Thread(target=self._carry, args=(near, far), daemon=True).start()
            self._carry(far, near)

    def _carry(self, source, sink):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        on_the_way = queue.Queue()

        def receive():
            with contextlib.suppress(OSError):
                while data := source.recv(2**16):
                    on_the_way.put(
                        (time.monotonic() + self._delay * random.uniform(0.85, 1.15), data)
                    )
            on_the_way.put(None)

        threading.Thread(target=receive, daemon=True).start()
        with contextlib.suppress(OSError):
            for due, data in iter(on_the_way.get, None):
                time.sleep(max(0, due - time.monotonic()))
                sink.sendall(data)
                self.carried += len(data)
            sink.shutdown(socket.SHUT_WR)
