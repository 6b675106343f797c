"""A proxy on loopback that stands before the test's server and fails on demand."""

from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import urlsplit


class Proxy(ThreadingHTTPServer):
    """`fault(path)` gives None to pass a request on, a status, "down" or "silent"."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda path: None
        self.refused = []
        self.closing = Event()


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (fault := self.server.fault(self.path)) is None:
            with closing(HTTPConnection(self.server.upstream)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                reply = upstream.getresponse()
                self.answer(reply.status, reply.read())
            return
        self.server.refused.append(self.path)
        if fault == "silent":
            self.server.closing.wait()
        elif fault != "down":
            self.answer(fault, b"{}")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After", "3600")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def proxy_to(upstream):
    with Proxy(upstream) as proxy:
        Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()
