"""A proxy on loopback before the test's server. It notes each request, and fails on demand."""

from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import urlsplit


class Proxy(ThreadingHTTPServer):
    """`fault(path)` gives None to pass a request on, a status, "down" or "silent"."""

    def __init__(self, upstream, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.upstream = urlsplit(upstream).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = lambda path: None
        self.refused = []
        self.requests = []  # the method, the path and the status of each one that was answered
        self.closing = Event()


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        self.asked = self.command, self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if (fault := self.server.fault(self.path)) is None:
            self.answer(*self.reply_to(body))
            return
        self.server.refused.append(self.path)
        if fault == "silent":
            self.server.closing.wait()
        elif fault != "down":
            self.answer(fault, b"{}")

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def reply_to(self, body):
        with closing(HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            reply = upstream.getresponse()
            return reply.status, reply.read()

    def answer(self, status, body):
        self.server.requests.append((*self.asked, status))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After", "3600")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def proxy_to(upstream, handler=Relay):
    with Proxy(upstream, handler) as proxy:
        Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            proxy.shutdown()
