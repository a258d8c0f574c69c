"""The SQLite export and `steptrace sql` agree with the other readers, and with the manual."""

import csv
import io
import json
import os
import re
import resource
import shutil
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from support.ageing import aged
from support.runs import marks_job, the_one_line
from support.samples import sample

STORED = Path(__file__).parent / "formats" / "1" / "run"
PAGE = (Path(__file__).parent.parent / "docs" / "outputs" / "sql.md").read_text()
PHASES = "loader", "forward", "backward", "optimizer", "compile", "other"
CAUSES = "work", "loader_wait", "gc", "io", "collective_wait", "device_wait", "cpu_wait"


def ask(database, query):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(query).fetchall()


def export(steptrace, run, folder, *options):
    steptrace("export", run, "--format", "sqlite", "-o", folder / "run.db", *options)
    return folder / "run.db"


def tables_of(database):
    return [name for (name,) in ask(database, "SELECT name FROM sqlite_master")]


@pytest.fixture(scope="module")
def database(steptrace, tmp_path_factory):
    return export(steptrace, STORED, tmp_path_factory.mktemp("sql"))


@pytest.fixture(scope="module")
def device_file(tmp_path_factory):
    """A step with a runtime call of 10 us, which launches a kernel of 30 us."""
    on_device = {"correlation": 5, "device": 0, "stream": 7}
    events = [
        {"cat": "user_annotation", "name": "ProfilerStep#1", "ts": 1000, "dur": 100},
        {"cat": "cpu_op", "name": "aten::mm", "ts": 1010, "dur": 20},
        {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 1015, "dur": 10},
        {"cat": "kernel", "name": "gemm", "ts": 1040, "dur": 30, "pid": 0, "args": on_device},
    ]
    events[2]["args"] = {"correlation": 5}
    events = [{"ph": "X", "pid": 7, "tid": 7, **event} for event in events]
    path = tmp_path_factory.mktemp("device") / "trace.json"
    path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return path


def check_totals(steptrace, run, database, *options):
    def same(query, rows, fields):
        wanted = Counter(tuple(row[field] for field in fields.split()) for row in rows)
        assert Counter(ask(database, query.replace("*", ", ".join(fields.split()), 1))) == wanted

    report, ops, memory = (steptrace.json(c, run, *options) for c in ("report", "ops", "memory"))
    same("SELECT * FROM ranks", report["ranks"], "rank host steps median_step_ns mean_step_ns")
    same(
        "SELECT rank, sum(count), min(first_step), max(step) FROM steps WHERE finished GROUP BY 1",
        [rank for rank in report["ranks"] if rank["steps"]],
        "rank steps first_step last_step",
    )
    for parts in PHASES, CAUSES:
        total = " + ".join(f"{part}_ns" for part in parts)
        assert ask(database, f"SELECT step FROM steps WHERE {total} != duration_ns") == []
    same("SELECT finding, message, place FROM findings", report["findings"], "id message where")
    assert {note for (note,) in ask(database, "SELECT * FROM notes")} >= set(report["notes"])

    kernels = [row for row in ops["collectives"] if row["kind"] != "call"]
    fields = "rank side kind name count total_ns self_ns"
    same("SELECT * FROM operators", ops["ops"] + ops["copies"] + kernels, fields)
    same(
        "SELECT rank, operation, members, count(), coalesce(sum(duration_ns), 0) "
        "FROM collectives GROUP BY rank, operation, group_name, members",
        [{**row, "members": row["members"] or None} for row in ops["collective_calls"]],
        "rank name members count total_ns",
    )

    fields = "rank device pool peak_bytes live_bytes live_blocks"
    same("SELECT * FROM memory_pools", memory["pools"], fields + " peak_step reserved_bytes")
    same(
        "SELECT rank, device, pool, sum(peak_bytes), sum(live_bytes), sum(live_blocks) "
        "FROM memory_sites GROUP BY 1, 2, 3",
        [pool for pool in memory["pools"] if pool["peak_bytes"]],
        fields,
    )
    same(
        "SELECT rank, device, pool, max(peak_bytes) FROM memory_steps GROUP BY 1, 2, 3",
        memory["pools"],
        "rank device pool peak_bytes",
    )
    assert ask(database, "PRAGMA integrity_check") == [("ok",)]
    return report, ops, memory


@pytest.mark.parametrize("options", ["", "--rank 1 --steps 4-9", "--from 1.1 --to 2", "--redact"])
def test_totals_are_those_of_report_ops_and_memory(steptrace, tmp_path, options):
    database = export(steptrace, STORED, tmp_path, *options.split())
    report, _, memory = check_totals(steptrace, STORED, database, *options.split())
    assert report["ranks"][0]["steps"] and memory["pools"]
    assert ask(database, "SELECT selection FROM run") == [
        (options.replace("--redact", "") or None,)
    ]


def test_an_aged_run(steptrace, tmp_path):
    run = aged(steptrace, Path(shutil.copytree(STORED, tmp_path / "run")), 8)
    database = export(steptrace, run, tmp_path)
    check_totals(steptrace, run, database)
    assert ask(database, "SELECT max(count) > 1, sum(count * finished) FROM steps") == [(1, 48)]


def test_two_nodes_are_on_one_clock(steptrace, tmp_path):
    run, ahead_ns = tmp_path / "run", 5 * 10**9
    move = steptrace.build / "jobs" / "move_ranks"
    subprocess.check_call([move, STORED, run, "1", "other", str(ahead_ns), "0"])
    database = export(steptrace, run, tmp_path)
    assert ask(database, "SELECT host FROM ranks") == [("node",), ("other",)]
    ends = "SELECT max(end_ns) - min(end_ns) AS apart FROM collectives GROUP BY sequence"
    apart = ask(database, ends)
    assert len(apart) >= 24 and max(apart)[0] < ahead_ns / 50
    assert [(row["apart"],) for row in steptrace.json("sql", run, ends)["rows"]] == apart
    report = steptrace.json("report", run)
    assert ask(database, "SELECT message FROM findings") == [
        (finding["message"],) for finding in report["findings"]
    ]


def test_an_import(steptrace, device_file, tmp_path):
    database = export(steptrace, device_file, tmp_path)
    check_totals(steptrace, device_file, database)
    query = "SELECT step, device, stream, name, begin_ns, duration_ns FROM device_tasks"
    assert ask(database, query) == [(1, "cuda:0", 7, "gemm", 40_000, 30_000)]
    # A runtime call takes nothing from its operator.
    assert ask(database, "SELECT self_ns FROM spans WHERE name = 'aten::mm'") == [(20_000,)]


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [
        "kineto/a100-nccl",
        "kineto/two-ranks",
        "torch_npu/two-ranks",
        "msprof/matmul",
        "msleaks/leak-pair",
        "memory-snapshot/npu",
    ],
)
def test_real_files_of_other_profilers(steptrace, name, tmp_path):
    check_totals(steptrace, sample(name), export(steptrace, sample(name), tmp_path))


def test_spans_add_up_to_the_operator_table(database):
    own = (
        "SELECT rank, name, sum(self_ns) FROM spans WHERE step IN (3, 4) "
        "AND kind IN ('operator', 'backward_node', 'range') GROUP BY 1, 2"
    )
    totals = set(ask(database, "SELECT rank, name, self_ns FROM operators"))
    assert set(ask(database, own)) == totals and len(totals) > 20
    nested = "SELECT c.begin_ns >= p.begin_ns AND c.thread = p.thread FROM spans c, spans p"
    assert set(ask(database, f"{nested} WHERE c.parent = p.span")) == {(1,)}
    products = ask(database, "SELECT DISTINCT phase, shapes FROM spans WHERE name = 'aten::mm'")
    assert set(products) == {(p, "float32[16, 16], float32[16, 16]") for p in (None, "backward")}


def test_the_planted_leak_shows_in_sites_and_blocks(database):
    leak = "rank = 1 AND place = '/mnt/job.py:28'"
    grown = ask(database, f"SELECT step, live_bytes FROM memory_site_changes WHERE {leak}")
    assert grown[:24] == [(step, step << 20) for step in range(1, 25)]
    blocks = f"SELECT step, bytes, end_ns FROM memory_blocks JOIN stacks USING (stack) WHERE {leak}"
    assert sorted(ask(database, blocks)) == [(3, 1 << 20, None), (4, 1 << 20, None)]


def test_a_selection_holds_in_every_table(steptrace, database, tmp_path):
    part = export(steptrace, STORED, tmp_path, "--rank", "1", "--steps", "4")
    for table in tables_of(part):
        columns = {row[1] for row in ask(part, f"PRAGMA table_info({table})")}
        if "rank" in columns:
            assert set(ask(part, f"SELECT rank FROM {table}")) <= {(1,)}
        if {"rank", "step"} <= columns and table != "memory_site_changes":
            whole = ask(database, f"SELECT count() FROM {table} WHERE rank = 1 AND step = 4")
            assert ask(part, f"SELECT count() FROM {table}") == whole
    # Sites that had last changed before the step are there too.
    live = "SELECT sum(live_bytes) FROM "
    assert ask(part, live + "memory_site_changes") == ask(part, live + "memory_steps")


def test_marks_threads_counters_and_blocking_calls(steptrace, tmp_path):
    code = (
        "for _ in range(3):\n"
        "    steptrace.mark('<b>\\x1b'); os.read(os.open('/dev/zero', 0), 1 << 24)\n"
        "    time.sleep(0.03); steptrace.step()"
    )
    options = "--host-sys", "cpu,osrt", "--host-sys-hz", "100", "--osrt-threshold", "0.01"
    steptrace("run", "-o", tmp_path / "run", *options, "--", *marks_job(code))
    database = export(steptrace, tmp_path / "run", tmp_path)
    assert ask(database, "SELECT step, name FROM marks") == [(n, "<b>\x1b") for n in (1, 2, 3)]
    assert "<b>\\x1b" in steptrace("sql", database, "SELECT name FROM marks").stdout
    assert ask(database, "SELECT count() FROM marks JOIN threads USING (process, thread)") == [(3,)]
    reads = "SELECT step, bytes FROM blocking_calls WHERE name = 'read' AND file = '/dev/zero'"
    assert ask(database, reads) == [(n, 1 << 24) for n in (1, 2, 3)]
    grown = "SELECT name, host, sum(growth) FROM host_counters GROUP BY process, name, device"
    counters = steptrace.json("host", tmp_path / "run")["counters"]
    totals = {(c["name"], c["host"], c["total"]) for c in counters if c["total"]}
    assert totals and totals <= set(ask(database, grown))
    assert ("rss", "bytes") in ask(database, "SELECT name, unit FROM counters")


def test_a_busy_thread_has_the_same_state_as_in_a_hang(steptrace, tmp_path):
    code = (
        "for _ in range(5): steptrace.step()\n"
        "end = time.process_time() + 1.5\n"
        "while time.process_time() < end: pass"
    )
    steptrace("run", "-o", tmp_path / "run", "--hang-after", "0.3", "--", *marks_job(code))
    database = export(steptrace, tmp_path / "run", tmp_path)
    assert ("running",) in ask(database, "SELECT state FROM samples WHERE kind = 'stall'")


def test_the_page_names_every_table_and_column(database):
    sections = dict(re.findall(r"^### (\w+)\n(.*?)(?=^#|\Z)", PAGE, re.M | re.S))
    assert list(sections) == tables_of(database)
    for table, text in sections.items():
        named = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", text, re.M)))
        columns = [row[1] for row in ask(database, f"PRAGMA table_info({table})")]
        assert sorted(named) == sorted(columns), table
        ask(database, f"SELECT {', '.join(columns)} FROM {table}")  # None needs quotes.
    [(version,)] = ask(database, "PRAGMA user_version")
    assert f"This is version {version}," in PAGE


def test_every_query_on_the_page_gives_rows(steptrace, database, device_file, tmp_path):
    queries = re.findall(r"```sql\n(.*?)```", PAGE, re.S) + re.findall(r"'(SELECT .*)'\n", PAGE)
    assert len(queries) > 8
    device_database = export(steptrace, device_file, tmp_path)
    for query in queries:
        on_device = "device_tasks" in query
        run, exported = (device_file, device_database) if on_device else (STORED, database)
        rows = [tuple(row.values()) for row in steptrace.json("sql", run, query)["rows"]]
        assert rows and rows == ask(exported, query)


def test_each_table_alone_is_as_in_the_export(steptrace, database):
    for table in tables_of(database):
        rows = steptrace.json("sql", STORED, f"SELECT * FROM {table}")["rows"]
        assert [tuple(row.values()) for row in rows] == ask(database, f"SELECT * FROM {table}")
    # SQLite does not report a table as read if only USING names its columns.
    query = "SELECT count() AS n FROM steps JOIN finding_ranks USING (rank)"
    assert steptrace.json("sql", STORED, query)["rows"] == [{"n": ask(database, query)[0][0]}]


def limited(steptrace, size, *words, env=None):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    command = [steptrace.binary, *words]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, env=env)


def test_only_the_tables_asked_for_are_filled_and_nothing_is_left(steptrace, tmp_path):
    job = "for _ in range(30000):\n    with steptrace.range('x' * 80): pass\nsteptrace.step()"
    steptrace("run", "-o", tmp_path / "run", "--", *marks_job(job))
    (scratch := tmp_path / "scratch").mkdir()
    env = {**os.environ, "TMPDIR": str(scratch)}
    words = steptrace, 1 << 20, "sql", tmp_path / "run"
    assert limited(*words, "SELECT count() AS spans FROM steps", env=env).returncode == 0
    line = the_one_line(limited(*words, "SELECT count() FROM spans", env=env), 1)
    assert f"cannot write a temporary file in {scratch}: File too large" in line
    (scratch / "x.db").write_text("older")
    words = "export", tmp_path / "run", "--format", "sqlite", "-o", scratch / "x.db"
    assert "x.db: File too large" in the_one_line(limited(steptrace, 1 << 20, *words), 1)
    assert [(path.name, path.read_text()) for path in scratch.iterdir()] == [("x.db", "older")]


def test_pipes(steptrace, database):
    def piped(*words, **options):
        return subprocess.check_output([steptrace.binary, *words], **options)

    assert piped("export", STORED, "--format", "sqlite", "-o", "-") == database.read_bytes()
    query = b"-- How many?\nSELECT count() AS n FROM ranks; -- Two.\n"
    assert piped("sql", database, "-", "--csv", input=query) == b"n\n2\n"


def test_forms(steptrace, database):
    query = (
        "SELECT 'a,\"b' AS t, 7 AS n, NULL AS n, 0.5 AS r UNION ALL SELECT '=x', -1234, 1, 1e999"
    )
    assert steptrace("sql", database, query).stdout.splitlines() == [
        "t         n  n    r",
        'a,"b      7  -  0.5',
        "=x    -1234  1  Inf",
    ]
    assert list(csv.reader(io.StringIO(steptrace("sql", database, query, "--csv").stdout))) == [
        ["t", "n", "n", "r"],
        ['a,"b', "7", "", "0.5"],
        ["'=x", "-1234", "1", "Inf"],
    ]
    answer = steptrace.json("sql", database, query)
    assert answer["columns"] == ["t", "n", "n:2", "r"]
    assert answer["rows"][0] == {"t": 'a,"b', "n": 7, "n:2": None, "r": 0.5}
    assert answer["rows"][1]["r"] is None


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["SELECT * FROM step"], 1, "no such table: step; the tables are run, processes, ranks,"),
        (["SELECT time FROM marks"], 1, "no such column: time; marks has process, rank, thread,"),
        ([".tables"], 1, "the tables are run,"),
        (["-- A comment is no option.\nSELEC 1"], 1, 'near "SELEC": syntax error'),
        ([" ; "], 1, "the query is empty"),
        (["SELECT 1; SELECT 2"], 1, "one statement is expected"),
        (["DELETE FROM steps"], 1, "may only read"),
        (["ATTACH 'made.db' AS other"], 1, "may only read"),
        (["VACUUM INTO 'made.db'"], 1, "may only read"),
        (["PRAGMA user_version = 9"], 1, "may only read"),
        (["SELECT abs(-9223372036854775807 - 1)"], 1, "the query failed: integer overflow"),
        ([], 2, "no query given"),
        (["SELECT", "1"], 2, "one query is expected, in quotes"),
        (["SELECT 1", "--json", "--csv"], 2, "--json cannot go with --csv"),
    ],
)
def test_mistakes(steptrace, database, tmp_path, words, status, message):
    before = database.read_bytes()
    for run in STORED, database:
        result = steptrace("sql", run, *words, check=False, cwd=tmp_path)
        assert message in the_one_line(result, status)
    assert database.read_bytes() == before and not list(tmp_path.iterdir())


def test_a_database_takes_no_selection_and_may_be_damaged(steptrace, database, tmp_path):
    result = steptrace("sql", database, "SELECT 1", "--rank", "0", check=False)
    assert "use WHERE" in the_one_line(result, 2)
    (tmp_path / "cut.db").write_bytes(database.read_bytes()[:20000])
    result = steptrace("sql", tmp_path / "cut.db", "SELECT * FROM spans", check=False)
    assert "malformed" in the_one_line(result, 1)
