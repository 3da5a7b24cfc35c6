"""What the stand-ins share: serving on a loopback port, dying, and coming back."""

import contextlib
import http.server
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from harness.ports import hold_port


class Server:
    """`kill()` cuts every connection, as a crash would; `start()` serves again on the same port."""

    port = 0
    _server = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        self._server, self.port = self._listen()

    def kill(self):
        server, self._server = self._server, None
        if server:
            self._shut_down(server)
            with contextlib.suppress(OSError):
                hold_port(self.port)


class GrpcServer(Server):
    """A subclass gives `_service`, and `_methods()` as gRPC's handlers by name."""

    def _listen(self):
        handler = grpc.method_handlers_generic_handler(self._service, self._methods())
        server = grpc.server(ThreadPoolExecutor(8), [handler], options=[("grpc.so_reuseport", 0)])
        port = server.add_insecure_port(self.address)
        server.start()
        return server, port

    def _shut_down(self, server):
        server.stop(None).wait()


class HttpServer(Server):
    """A subclass gives `_handle(exchange)`."""

    def _listen(self):
        server = _Listener(("127.0.0.1", self.port), Exchange)
        server.owner, server.connections = self, set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return server, server.server_port

    def _shut_down(self, server):
        server.shutdown()
        server.server_close()
        for connection in list(server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Listener(http.server.ThreadingHTTPServer):
    request_queue_size = 128


class Exchange(http.server.BaseHTTPRequestHandler):
    protocol_version = default_request_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.owner._handle(self)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass

    def reply(self, status, body, headers=None, cut=False):
        """A dict is sent as JSON. With `cut`, the connection ends in the middle of the body."""
        self.send_response(status)
        if isinstance(body, dict):
            body = json.dumps(body).encode()
            self.send_header("Content-Type", "application/json")
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection |= cut
