"""What the tests of trace formats share: import some bytes, then ask the profile in SQL."""

import json

from harness import StoreTest


class FormatTest(StoreTest):
    def write(self, data, name="trace"):
        """The file has no extension, so only its content can tell its format."""
        path = self.scratch / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def load(self, data, format=None):
        """Imports bytes, a text or a path as the profile that rows() reads."""
        path = self.write(data) if isinstance(data, (str, bytes)) else data
        result = json.loads(self.run_cli("import", path, "--json").stdout)
        self.profile = result["profile"]
        if format:
            self.assertEqual(result["format"], format)

    def load_folder(self, files, format=None):
        for name, data in files.items():
            self.write(data, f"folder/{name}")
        self.load(self.scratch / "folder", format)

    def refuse(self, data, pattern, **options):
        done = self.run_cli("import", self.write(data), check=False, **options)
        self.assertEqual(done.returncode, 1, done.stdout + done.stderr)
        self.assertRegex(done.stderr, pattern)
        self.assertEqual(self.tool("list_profiles")["profiles"], [])

    def rows(self, sql):
        result = self.tool("query_sql", self.profile, sql=sql, max_text=2000)
        self.assertNotIn("next_cursor", result)
        return [tuple(row.get(column) for column in result["columns"]) for row in result["rows"]]

    def assert_rows(self, sql, *expected):
        self.assertEqual(self.rows(sql), list(expected))

    def assert_work(self, columns, *expected):
        """Activities in order of time. `launch` is the name of the call that launched one."""
        self.assert_rows(
            f"SELECT {columns} FROM (SELECT *, (SELECT name FROM spans WHERE id = a.launch_id) "
            "AS launch FROM activities a) ORDER BY start_ns, name", *expected)

    def assert_spans(self, columns, *expected):
        self.assert_rows(f"SELECT {columns} FROM spans ORDER BY start_ns, end_ns DESC, id",
                         *expected)

    def caveats(self):
        """Their counts by code, without the one that says what the format lacks."""
        counts = dict(self.rows("SELECT code, sum(count) FROM caveats GROUP BY code"))
        self.assertIn("format_limits", counts)
        del counts["format_limits"]
        return counts
