"""The protocol on stdio: revisions, malformed messages, arguments, progress and cancellation."""

import json

import harness
from mcp_peer import (
    HANDSHAKE_REVISIONS,
    MODERN,
    PREFIX,
    StdioPeer,
    call,
    cancellation,
    initialize,
    request,
    write_long_trace,
)

SAMPLE = harness.SOURCE / "samples/pageable_copy.json.gz"


class Revisions(harness.StoreTest):
    def test_each_revision_gets_its_own_fields_and_no_newer_ones(self):
        for revision in HANDSHAKE_REVISIONS:
            with self.subTest(revision):
                peer = StdioPeer(self)
                greeting = peer.ask(initialize(revision))["result"]
                tool = peer.ask(request("tools/list"))["result"]["tools"][0]
                reply = peer.call("list_profiles")
                self.assertEqual(greeting["protocolVersion"], revision)
                self.assertEqual("completions" in greeting["capabilities"], revision > "2025")
                self.assertEqual("annotations" in tool, revision > "2025")
                self.assertEqual("title" in tool, revision > "2025-06")
                self.assertEqual("structuredContent" in reply, revision > "2025-06")
                self.assertNotIn("resultType", reply)
                self.assertEqual(json.loads(reply["content"][0]["text"])["profiles"], [])

    def test_a_handshake_for_another_revision_gets_the_last_that_has_one(self):
        for revision in ["2024-10-07", MODERN, "2099-01-01"]:
            reply = StdioPeer(self).ask(initialize(revision))
            self.assertEqual(reply["result"]["protocolVersion"], "2025-11-25")

    def test_both_eras_share_a_connection(self):
        peer = StdioPeer(self)
        peer.ask(initialize("2024-11-05"))
        found = peer.ask(request("server/discover", modern=True))["result"]
        self.assertEqual(sorted(found["supportedVersions"]), HANDSHAKE_REVISIONS + [MODERN])
        self.assertIn("structuredContent", peer.ask(call("list_profiles", modern=True))["result"])
        self.assertNotIn("structuredContent", peer.call("list_profiles"))
        self.assertEqual(peer.ask(request("ping", modern=True))["error"]["code"], -32601)
        self.assertEqual(peer.ask(request("ping"))["result"], {})

    def test_a_modern_request_needs_its_metadata(self):
        peer = StdioPeer(self)
        self.assertEqual(peer.ask(request("server/discover"))["error"]["code"], -32602)
        future = request("tools/list", modern=True)
        future["params"]["_meta"][PREFIX + "protocolVersion"] = "2099-01-01"
        error = peer.ask(future)["error"]
        self.assertEqual((error["code"], error["data"]["requested"]), (-32022, "2099-01-01"))

    def test_only_one_revision_has_batches(self):
        batch = [request("ping", id=0), cancellation(9), call("list_profiles", id="b"), 5]
        peer = StdioPeer(self)
        peer.ask(initialize("2025-03-26"))
        self.assertEqual([reply["id"] for reply in peer.ask(batch)], [0, "b", None])
        self.assertEqual(peer.ask([])["error"]["code"], -32600)
        peer.ask(initialize("2025-06-18"))
        self.assertEqual(peer.ask(batch)["error"]["code"], -32600)


class Malformed(harness.StoreTest):
    def test_each_gets_its_code_and_the_server_goes_on(self):
        peer = StdioPeer(self)
        for message, code in [
            (b"{", -32700),
            (b'"\xff"', -32700),
            (b"[" * 100_000, -32700),
            (b"7", -32600),
            (b" " * 2_000_000 + b"{}", -32600),
            ({"id": 1, "method": "ping"}, -32600),
            (request("ping", id=None), -32600),
            (request("ping", id=1.5), -32600),
            (request("ping\0more"), -32600),
            (request("no/such"), -32601),
            ({**request("tools/list"), "params": [1]}, -32602),
            (request("tools/list", {"cursor": "2"}), -32602),
            (request("tools/call"), -32602),
            (request("tools/call", {"name": "list_profiles", "arguments": 3}), -32602),
            (call("no_such_tool"), -32602),
            (request("prompts/get", {"name": "regression_hunt"}), -32602),
            (request("resources/read", {"uri": "stallscope://nothing"}), -32002),
            (request("resources/read", {"uri": "stallscope://nothing"}, modern=True), -32602),
        ]:
            with self.subTest(str(message)[:80]):
                self.assertEqual(peer.ask(message)["error"]["code"], code)

    def test_notifications_responses_and_blank_lines_get_nothing(self):
        peer = StdioPeer(self)
        peer.send({"jsonrpc": "2.0", "method": "no/such"})
        peer.send({"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "list_profiles"}})
        peer.send({"jsonrpc": "2.0", "id": 3, "result": {}})
        peer.send(cancellation("unknown"))
        peer.send(b" \r")
        self.assertEqual(peer.unread(), [])

    def test_requests_piped_in_are_answered_after_the_input_ends(self):
        lines = "\n".join(json.dumps(call("list_profiles", id=i)) for i in range(40))
        replies = map(json.loads, self.run_cli("serve", input=lines).stdout.splitlines())
        answered = {reply["id"] for reply in replies if not reply["result"]["isError"]}
        self.assertEqual(answered, set(range(40)))


class Arguments(harness.StoreTest):
    def setUp(self):
        super().setUp()
        self.peer = StdioPeer(self)
        self.peer.call("import_trace", path=str(SAMPLE), name="copy")

    def test_strings_stand_for_numbers_and_null_for_nothing(self):
        exact = self.peer.call("top_kernels", profile="copy", limit=1, start_ms=0.5)
        loose = self.peer.call(
            "top_kernels", profile="copy", limit="1", start_ms="0.5", device=None, kernel=""
        )
        self.assertEqual(len(exact["structuredContent"]["rows"]), 1)
        self.assertEqual(loose, exact)

    def test_an_error_says_how_to_fix_the_call(self):
        for tool, arguments, advice in [
            ("top_kernels", {}, "`profile` is required"),
            ("top_kernels", {"profile": "cpoy"}, "copy"),
            ("top_kernels", {"profile": str(SAMPLE)}, "import_trace"),
            ("top_kernels", {"profile": "copy\0"}, "must be a string"),
            ("top_kernels", {"profile": "copy", "top": 3}, "`limit`"),
            ("top_kernels", {"profile": "copy", "limit": 0}, "from 1 to 1000"),
            ("top_kernels", {"profile": "copy", "limit": 2.5}, "whole number"),
            ("top_kernels", {"profile": "copy", "limit": 10**30}, "from 1 to 1000"),
            ("top_kernels", {"profile": "copy", "device": -1}, "leave it out"),
            ("top_kernels", {"profile": "copy", "start_ms": "nan"}, "a number"),
            ("top_kernels", {"profile": "copy", "start_ms": 1e300}, "counts ms"),
            ("top_kernels", {"profile": "copy", "start_ms": 2, "end_ms": 1}, "greater than"),
            ("top_stalls", {"profile": "copy", "group_by": "é" * 99}, "one of reason"),
            ("import_trace", {"path": str(self.scratch / "absent.json")}, "absent.json"),
        ]:
            with self.subTest(arguments):
                reply = self.peer.call(tool, **arguments)
                self.assertTrue(reply["isError"])
                self.assertNotIn("structuredContent", reply)
                self.assertIn(advice, reply["content"][0]["text"])

    def test_text_structure_and_command_line_agree(self):
        reply = self.peer.call("gpu_busy_verdict", profile="copy")
        self.assertEqual(json.loads(reply["content"][0]["text"]), reply["structuredContent"])
        self.assertEqual(self.tool("gpu-busy-verdict", "copy"), reply["structuredContent"])

    def test_prompts_take_and_complete_profiles(self):
        wanted = {"name": "triage", "arguments": {"profile": "copy"}}
        prompt = self.peer.ask(request("prompts/get", wanted))["result"]
        self.assertIn('"profile":"copy"', prompt["messages"][0]["content"]["text"])
        for prefix, values in [("co", ["copy"]), ("x", [])]:
            argument = {"name": "profile", "value": prefix}
            params = {"ref": {"type": "ref/prompt", "name": "triage"}, "argument": argument}
            reply = self.peer.ask(request("completion/complete", params))
            self.assertEqual(reply["result"]["completion"]["values"], values)


class LongImports(harness.StoreTest):
    def start(self, kernels):
        path = write_long_trace(self.scratch / "long.json", kernels)
        peer = StdioPeer(self)
        peer.send(call("import_trace", {"path": str(path)}, id=7, progress="token"))
        return peer, path

    def test_progress_rises_and_stops_at_the_response(self):
        peer, path = self.start(50_000)
        reports = []
        while "id" not in (message := peer.receive()):
            reports.append(message["params"])
        done = [report["progress"] for report in reports]
        kinds = {(report["progressToken"], report["total"]) for report in reports}
        self.assertEqual(done, sorted(set(done)))
        self.assertEqual(kinds, {("token", path.stat().st_size)})
        self.assertEqual(message["result"]["structuredContent"]["activities"], 50_000)
        self.assertEqual(peer.unread(), [])

    def test_a_cancelled_import_answers_nothing_and_leaves_nothing(self):
        peer, _ = self.start(300_000)
        self.assertEqual(peer.receive()["method"], "notifications/progress")
        peer.send(cancellation(7))
        peer.send(request("ping", id=8))
        self.assertEqual([m["id"] for m in peer.unread() if "id" in m], [8])
        self.assertEqual(self.tool("list_profiles")["profiles"], [])


if __name__ == "__main__":
    harness.main()
