"""A loopback proxy that counts bytes, and can hold each PUT back as the distance to S3 would."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

BLOCK_BYTES = 1 << 20


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, forward_to: int = 0) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.port = self.server_address[1]
        self.forward_to = forward_to
        self.relayed = 0
        self.delay = 0.0
        self.puts = 0

    @contextmanager
    def running(self) -> Iterator["Proxy"]:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()

    def relay(self, source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while block := source.recv(BLOCK_BYTES):
                # The SDK waits for each answer before it asks again, so a request begins a block.
                if block.startswith(b"PUT /"):
                    self.puts += 1
                    time.sleep(self.delay)
                self.relayed += len(block)
                sink.sendall(block)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


class Relay(socketserver.BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", self.server.forward_to)) as upstream:
            answers = threading.Thread(target=self.server.relay, args=(upstream, self.request), daemon=True)
            answers.start()
            self.server.relay(self.request, upstream)
            answers.join()
