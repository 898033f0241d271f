"""Bare MCP clients, for tests that must control every byte of a request."""

import http.client
import json
import queue
import re
import signal
import subprocess
import threading

from harness import BIN

MODERN = "2026-07-28"
HANDSHAKE_REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
PREFIX = "io.modelcontextprotocol/"
PATIENCE = 60


def request(method, params=None, id=1, modern=False, progress=None):
    params = dict(params or {})
    meta = {} if progress is None else {"progressToken": progress}
    if modern:
        meta.update({PREFIX + "protocolVersion": MODERN, PREFIX + "clientCapabilities": {}})
    if meta:
        params["_meta"] = meta
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def call(tool, arguments=None, **options):
    return request("tools/call", {"name": tool, "arguments": arguments or {}}, **options)


def initialize(revision):
    client = {"name": "test", "version": "1"}
    return request(
        "initialize", {"protocolVersion": revision, "capabilities": {}, "clientInfo": client}
    )


def cancellation(id):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}


class StdioPeer:
    """A server on stdio, which must exit cleanly when the test ends."""

    def __init__(self, test, *options):
        self.process = subprocess.Popen(
            [BIN, "serve", *map(str, options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=test.env,
        )
        self.lines = queue.Queue()
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()
        test.addCleanup(lambda: test.assertEqual(self.close(), 0))

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self.lines.put(line)

    def send(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def receive(self):
        return json.loads(self.lines.get(timeout=PATIENCE))

    def ask(self, message):
        self.send(message)
        return self.receive()

    def call(self, tool, **arguments):
        return self.ask(call(tool, arguments))["result"]

    def close(self):
        self.process.stdin.close()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.reader.join()

    def unread(self):
        """Ends the server and returns what it wrote that was never received."""
        self.close()
        return [json.loads(line) for line in self.lines.queue]


class HttpPeer:
    """A server on a free loopback port, which must exit cleanly when the test ends."""

    def __init__(self, test, *options, address="127.0.0.1:0"):
        self.test = test
        self.process = subprocess.Popen(
            [BIN, "serve", "--http", address, *map(str, options)],
            stderr=subprocess.PIPE,
            text=True,
            env=test.env,
        )
        test.addCleanup(self.close)
        self.banner = self.process.stderr.readline()
        self.port = int(re.search(r":(\d+)/mcp", self.banner)[1])

    def open(self, message, headers=None, method="POST", path="/mcp"):
        """Sends a message with the headers that its era needs; a header of None is left out."""
        sent = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        params = message.get("params", {}) if isinstance(message, dict) else {}
        if PREFIX + "protocolVersion" in params.get("_meta", {}):
            sent["MCP-Protocol-Version"] = params["_meta"][PREFIX + "protocolVersion"]
            sent["Mcp-Method"] = message["method"]
            sent["Mcp-Name"] = params.get("name", params.get("uri"))
        sent.update(headers or {})
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self.test.addCleanup(connection.close)
        body = json.dumps(message) if isinstance(message, (dict, list)) else message
        connection.request(method, path, body, {k: v for k, v in sent.items() if v is not None})
        return connection

    def post(self, *args, **options):
        """Returns the response, with its JSON body as `message`."""
        response = self.open(*args, **options).getresponse()
        response.message = json.loads(response.read() or "null")
        return response

    def call(self, tool, **arguments):
        return self.post(call(tool, arguments, modern=True)).message["result"]

    def close(self):
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGTERM)
            try:
                complaints = self.process.communicate(timeout=PATIENCE)[1]
            finally:
                self.process.kill()
            self.test.assertEqual(self.process.returncode, 0, complaints)


def events(response):
    """The messages of an event stream, as they arrive."""
    for line in response:
        if line.startswith(b"data: "):
            yield json.loads(line[6:])


def write_long_trace(path, kernels=300_000):
    """A trace whose import takes long enough to be cancelled."""
    event = b'{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":%d,"dur":1,"args":{}}'
    path.write_bytes(b"[" + b",".join(event % (2 * i + 2) for i in range(kernels)) + b"]")
    return path
