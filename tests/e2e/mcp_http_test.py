"""Streamable HTTP: statuses, guards, folders open to import, streams and cancellation."""

import base64
import shutil

import harness
from mcp_peer import (
    MODERN,
    HttpPeer,
    StdioPeer,
    call,
    cancellation,
    events,
    initialize,
    request,
    write_long_trace,
)

SAMPLE = harness.SOURCE / "samples/pageable_copy.json.gz"
PING = request("ping")


class Statuses(harness.StoreTest):
    def test_each_kind_of_request(self):
        peer = HttpPeer(self)
        modern = call("list_profiles", modern=True)
        encoded = "=?base64?%s?=" % base64.b64encode(b"list_profiles").decode()
        for message, options, status, code in [
            (PING, {}, 200, None),
            (cancellation(1), {}, 202, None),
            (request("no/such"), {}, 200, -32601),
            (request("no/such", modern=True), {}, 404, -32601),
            (b"{", {}, 400, -32700),
            (PING, {"path": "/"}, 404, -32600),
            (None, {"method": "GET"}, 405, -32600),
            (None, {"method": "DELETE"}, 405, -32600),
            (PING, {"headers": {"Content-Type": "text/plain"}}, 415, -32600),
            (None, {"headers": {"Content-Length": "2000000"}}, 413, -32600),
            (iter([b" " * 65536] * 32), {}, 413, -32600),
            (PING, {"headers": {"MCP-Protocol-Version": "1999-01-01"}}, 400, -32022),
            (PING, {"headers": {"MCP-Protocol-Version": MODERN}}, 400, -32602),
            ([PING], {}, 200, None),
            ([PING], {"headers": {"MCP-Protocol-Version": "2025-06-18"}}, 400, -32600),
            (modern, {"headers": {"Mcp-Name": encoded}}, 200, None),
            (modern, {"headers": {"Mcp-Name": "=?base64?!?="}}, 400, -32020),
            (modern, {"headers": {"Mcp-Name": "triage"}}, 400, -32020),
            (modern, {"headers": {"Mcp-Method": None}}, 400, -32020),
            (call("triage", modern=True, progress=1), {"headers": {"Mcp-Name": None}}, 400, -32020),
        ]:
            with self.subTest(message=message, **options):
                response = peer.post(message, **options)
                body = response.message if isinstance(response.message, dict) else {}
                self.assertEqual(response.status, status)
                self.assertEqual(body.get("error", {}).get("code"), code)

    def test_a_client_without_the_version_header_keeps_its_revision(self):
        peer = HttpPeer(self)
        session = peer.post(initialize("2024-11-05")).headers["Mcp-Session-Id"]
        listed = peer.post(request("tools/list"), {"Mcp-Session-Id": session}).message
        self.assertNotIn("annotations", listed["result"]["tools"][0])


class Guards(harness.StoreTest):
    def test_a_port_alone_means_loopback(self):
        self.assertIn("http://127.0.0.1:", HttpPeer(self, address="0").banner)

    def test_any_other_address_needs_a_token(self):
        self.env.pop("STALLSCOPE_TOKEN", None)
        done = self.run_cli("serve", "--http", "0.0.0.0:0", check=False, timeout=20)
        self.assertEqual(done.returncode, 1)
        self.assertIn("STALLSCOPE_TOKEN", done.stderr)

    def test_origin_and_host(self):
        peer = HttpPeer(self, "--allow-host", "gpu.test", "--allow-origin", "https://ui.test")
        for headers, status in [
            ({"Origin": "http://localhost:6274"}, 200),
            ({"Origin": "https://ui.test"}, 200),
            ({"Origin": "https://other.test"}, 403),
            ({"Host": "gpu.test:80"}, 200),
            ({"Host": "other.test"}, 403),
        ]:
            self.assertEqual(peer.post(PING, headers).status, status, headers)

    def test_a_token_from_the_environment_or_a_file(self):
        (self.scratch / "token").write_text("from-a-file\n")
        self.env["STALLSCOPE_TOKEN"] = "from-the-environment"
        for peer, token in [
            (HttpPeer(self), "from-the-environment"),
            (HttpPeer(self, "--token-file", self.scratch / "token"), "from-a-file"),
        ]:
            refused = peer.post(PING)
            self.assertEqual(refused.status, 401)
            self.assertIn("Bearer", refused.headers["WWW-Authenticate"])
            self.assertEqual(peer.post(PING, {"Authorization": "Bearer wrong"}).status, 401)
            self.assertEqual(peer.post(PING, {"Authorization": f"Bearer {token}"}).status, 200)

    def test_an_empty_token_file_does_not_open_the_server(self):
        (self.scratch / "token").touch()
        options = ["--http", "0", "--token-file", self.scratch / "token"]
        self.assertEqual(self.run_cli("serve", *options, check=False, timeout=20).returncode, 1)


class Folders(harness.StoreTest):
    def setUp(self):
        super().setUp()
        self.open, self.closed = self.scratch / "open", self.scratch / "open-not"
        for folder in self.open, self.closed:
            folder.mkdir()
            shutil.copy(SAMPLE, folder / "trace.json.gz")

    def refusal(self, peer, path):
        reply = peer.call("import_trace", path=str(path))
        self.assertTrue(reply["isError"], path)
        return reply["content"][0]["text"]

    def test_without_a_folder_nothing_is_imported(self):
        self.assertIn("--import-dir", self.refusal(HttpPeer(self), self.open / "trace.json.gz"))

    def test_only_files_really_under_the_folder_are_imported(self):
        (self.open / "ranks").mkdir()
        (self.open / "ranks/link.json.gz").symlink_to(self.closed / "trace.json.gz")
        (self.open / "door").symlink_to(self.closed)
        (self.open / "broken").symlink_to(self.closed / "absent")
        (self.scratch / "alias").symlink_to(self.open)
        for kind in HttpPeer, StdioPeer:
            peer = kind(self, "--import-dir", self.scratch / "alias")
            # One message for all, so that it does not tell which files exist.
            messages = {
                self.refusal(peer, path)
                for path in [
                    self.closed / "trace.json.gz",
                    self.closed / "absent.json.gz",
                    self.scratch / "*/trace.json.gz",
                    self.open / "../open-not/trace.json.gz",
                    self.open / "ranks/link.json.gz",
                    self.open / "door/trace.json.gz",
                    self.open / "broken",
                    self.open / "d*/trace.json.gz",
                    self.open / ".*/open-not/absent*",
                ]
            }
            self.assertEqual(len(messages), 1, messages)
            for path in ["ranks", "ranks/*.gz", "d*"]:
                self.refusal(peer, self.open / path)
        self.assertEqual(self.tool("list_profiles")["profiles"], [])
        reply = peer.call("import_trace", path=str(self.open / "trace.json.gz"))
        self.assertFalse(reply["isError"])


class LongImports(harness.StoreTest):
    def start(self, kernels, headers=None, **options):
        path = write_long_trace(self.scratch / "long.json", kernels)
        self.peer = HttpPeer(self, "--import-dir", self.scratch)
        message = call("import_trace", {"path": str(path)}, id=7, progress=1, **options)
        self.connection = self.peer.open(message, headers)
        self.response = self.connection.getresponse()
        self.assertEqual(self.response.headers["Content-Type"], "text/event-stream")
        stream = events(self.response)
        self.assertEqual(next(stream)["method"], "notifications/progress")
        return stream

    def test_a_client_cancels_its_own_request(self):
        stream = self.start(300_000, {"Mcp-Session-Id": "mine"})
        self.peer.post(cancellation(7), {"Mcp-Session-Id": "mine"})
        self.assertEqual([message for message in stream if "id" in message], [])
        self.assertEqual(self.tool("list_profiles")["profiles"], [])

    def test_another_client_cannot(self):
        stream = self.start(100_000, {"Mcp-Session-Id": "mine"})
        self.peer.post(cancellation(7), {"Mcp-Session-Id": "theirs"})
        self.assertFalse(list(stream)[-1]["result"]["isError"])

    def test_disconnecting_cancels_in_the_modern_era(self):
        self.start(300_000, modern=True)
        self.response.close()
        self.connection.close()
        # Had the first import gone on, it would have a head start on this one, and be listed.
        again = self.peer.call("import_trace", path=str(self.scratch / "long.json"), name="again")
        self.assertFalse(again["isError"])
        self.assertEqual([p["name"] for p in self.tool("list_profiles")["profiles"]], ["again"])

    def test_stopping_the_server_interrupts_an_import(self):
        self.start(300_000)
        self.peer.close()
        self.assertEqual(self.tool("list_profiles")["profiles"], [])


if __name__ == "__main__":
    harness.main()
