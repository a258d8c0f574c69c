"""The pages of `report --html` and `compare --html`, in a browser."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support.ageing import aged
from support.perfetto import start_browser
from support.runs import marks_job, python_job, stepping_job, the_one_line
from support.samples import sample
from support.trouble import Job, line, wait_until

# Rank 0 sleeps 30 ms longer than rank 1, which keeps 1 MiB a step. Steps 3 and 4 have operators.
STORED = Path(__file__).parent / "formats" / "1" / "run"
LIMIT = 5_000_000
# As in made_up_page.c.
MARKUP = "</script><img id=injected src=none>{{data}}$&<!--"
BROKEN = re.compile(r"undefined|NaN|Infinity|\[object|\bnull\b|^false", re.M)


@pytest.fixture(scope="module")
def tab():
    with (
        start_browser() as browser,
        contextlib.closing(browser.new_page(viewport={"width": 1366, "height": 768})) as page,
    ):
        page.requests, page.errors = [], []
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("pageerror", lambda error: page.errors.append(error))
        page.on("console", lambda message: page.errors.append(message.text))
        yield page


@pytest.fixture
def open_file(tab):
    """Opens a page, and checks afterwards that it made no request and met no error."""
    opened = set()

    def show(path):
        assert path.stat().st_size < LIMIT
        opened.add(path.as_uri())
        tab.goto(path.as_uri())
        assert not BROKEN.search(tab.inner_text("main"))
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return tab

    tab.requests.clear()
    tab.errors.clear()
    yield show
    assert set(tab.requests) == opened
    assert tab.errors == []


@pytest.fixture
def open_page(steptrace, open_file, tmp_path):
    def show(*words):
        steptrace(*words, "--html", tmp_path / "page.html")
        return open_file(tmp_path / "page.html")

    return show


@pytest.fixture
def made_up(steptrace, tmp_path):
    def write(*words):
        with (tmp_path / "made-up.html").open("wb") as out:
            program = steptrace.build / "jobs" / "made_up_page"
            subprocess.run([program, *map(str, words)], stdout=out, check=True)
        return tmp_path / "made-up.html"

    return write


def data_of(text):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', text, re.S)[1])


def column(page, table, index):
    return page.locator(f'table[aria-label="{table}"] td:nth-child({index})').all_inner_texts()


def read_out(page, section, *keys):
    page.focus(f"#{section} .plot")
    for key in keys:
        page.keyboard.press(key)
    return page.locator(f"#{section} .plot .readout p").all_inner_texts()


def try_every_view(page):
    """Gives the text that all of them show."""
    text = page.evaluate("""() => [...document.querySelectorAll(".choices button")].map(button => {
        button.click();
        return button.closest(".card").innerText;
    }).join()""")
    assert not BROKEN.search(text)
    return text


def test_the_verdict_comes_first_and_is_the_reports(steptrace, open_file, tmp_path):
    report = steptrace.json("report", STORED, "--html", tmp_path / "page.html")
    assert report == steptrace.json("report", STORED)
    page = open_file(tmp_path / "page.html")
    assert page.inner_text("h1") == "Rank 1 leaks memory, and rank 0 is slow"
    cards = page.locator("#verdict .finding")
    assert cards.first.bounding_box()["y"] < 200
    for text, finding in zip(cards.all_text_contents(), report["findings"], strict=True):
        for words in finding["message"], finding["advice"], *finding["evidence"]:
            assert words in text
    marks = page.locator("#steps .mark text").all_text_contents()
    assert marks[:2] == ["1 · Leak, rank 1", "2 · Slow rank, rank 0"]
    assert "--hang-after" in page.inner_text("#stacks")
    try_every_view(page)


def test_the_mouse_and_the_keys_read_the_charts(open_page):
    page = open_page("report", STORED)
    title, mean, *_ = read_out(page, "steps", "End", "ArrowLeft")
    assert title == "Step 23"
    assert 40 < float(re.fullmatch(r"Mean (\S+) ms", mean)[1]) < 80
    title, late = read_out(page, "lateness", "ArrowUp", "End")
    assert title == "Rank 0 (node), step 24"
    assert re.fullmatch(r"\S+ ms late, \d+% of a typical step", late)
    assert read_out(page, "lateness", "ArrowDown") == ["Rank 1 (node), step 24", "On time"]
    assert read_out(page, "lateness", "Home")[1] == "Not compared"
    assert "24.0 MiB at the end" in read_out(page, "memory", "End")[1]
    page.hover("#steps .plot", position={"x": 80, "y": 150})
    assert page.inner_text("#steps .readout p") == "Step 2"
    page.focus("#time .parts")
    assert "backward" in page.inner_text("#time .readout")


def test_tables_sort_and_search(steptrace, open_page):
    page = open_page("report", STORED)
    name = "host operators"
    assert column(page, name, 1)[0] == "work"
    page.click("#operators button:text('Show more')")
    ops = steptrace.json("ops", STORED)["ops"]
    calls = {row["name"]: sum(r["count"] for r in ops if r["name"] == row["name"]) for row in ops}
    assert dict(zip(column(page, name, 1), map(int, column(page, name, 5)), strict=True)) == calls
    page.click("#operators th button:text('Calls')")
    assert column(page, name, 5) == list(map(str, sorted(calls.values(), reverse=True)))
    page.keyboard.press("Enter")
    assert column(page, name, 5) == list(map(str, sorted(calls.values())))
    page.fill("#operators input", "ATEN mm")
    assert set(column(page, name, 1)) == {"aten::mm"}
    page.fill("#operators input", "no such thing")
    assert page.inner_text("#operators output") == "No row matches"


def test_the_flame_graph_and_both_themes(open_page):
    page = open_page("report", STORED)
    flame = page.frame_locator("#memory iframe")
    flame.locator('.frame[aria-label$="job.py:28)"]').click()
    assert flame.locator("#figures").inner_text().startswith("24.0 MiB")
    page.click("#memory button:text('At the peak')")
    flame.locator("#title:text('At the peak')").wait_for(state="attached")
    shades = []
    for scheme in "dark", "light":
        page.emulate_media(color_scheme=scheme)
        style = page.evaluate("(s => s.backgroundColor + s.color)(getComputedStyle(document.body))")
        shades.append([int(part) for part in re.findall(r"\d+", style)][::3])
    (dark_page, dark_text), (light_page, light_text) = shades
    assert max(dark_page, light_text) < 50 < 200 < min(dark_text, light_page)


def test_a_selection_narrows_the_page_but_not_the_median(steptrace):
    options = "--rank", "0", "--steps", "10-19", "--html", "-"
    data = data_of(steptrace("report", STORED, *options).stdout)
    assert (data["steps"]["first"], data["steps"]["last"]) == (10, 19)
    [row] = data["lateness"]["rows"]
    assert len(row["cells"]) == 10
    assert 25e6 < sum(cell[0] for cell in row["cells"]) / 10 < 35e6
    assert {part["rank"] for part in data["ranks"] + data["pools"]} == {0}
    assert data["operators"] == []


def test_a_rank_that_is_held_up_is_not_called_healthy(steptrace, open_page, tmp_path):
    run = tmp_path / "run"
    subprocess.check_call([steptrace.build / "jobs" / "generate_run", run, "4", "30", "3"])
    text = steptrace("report", run, "--rank", "0").stdout
    assert text.startswith("No findings on the chosen ranks.") and "not chosen slows" in text
    assert open_page("report", run, "--rank", "0").inner_text("h1").startswith("Other ranks slow")


def test_an_odd_command_stays_text_and_empty_sections_say_what_to_do(
    steptrace, open_page, tmp_path
):
    run = tmp_path / "<b id=injected>"
    steptrace("run", "-o", run, "--", *stepping_job(8), MARKUP)
    page = open_page("report", run)
    assert MARKUP in page.inner_text("#notes")
    assert page.inner_text("#subject") == str(run)
    assert page.locator("#injected").count() == 0
    assert "in front of the launcher" in page.inner_text("#lateness .empty")
    assert "come from PyTorch" in page.inner_text("#operators .empty")
    assert "--host-heap" in page.inner_text("#memory .empty")
    assert "--level op" in open_page("report", STORED, "--steps", "9").inner_text("#operators")


@pytest.mark.long
def test_a_headline_says_what_it_is_of(open_page):
    assert ", and in step 4 its peak" in open_page("compare", STORED, STORED).inner_text("h1")
    assert "in what was chosen" in open_page("report", STORED, "--steps", "9").inner_text("h1")


def test_a_comparison_has_both_sides(steptrace, open_page):
    page = open_page("compare", f"{STORED}@10", f"{STORED}@20")
    assert page.inner_text("h1").endswith("its peak memory is 10.0 MiB higher")
    assert page.inner_text("#totals tr:last-child td:nth-child(4)") == "+10.0 MiB"
    left, right = [side.bounding_box() for side in page.locator(".side").all()]
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] < right["x"]
    grown = page.frame_locator("#memory iframe").locator('.grew[aria-label$="job.py:28)"]')
    assert grown.inner_text().endswith("+10.0 MiB")
    assert {text[:2] for text in read_out(page, "steps", "End")[1:]} == {"A:", "B:"}
    assert "/mnt/job.py:28" in try_every_view(page)


@pytest.mark.parametrize("command", ["report", "compare"])
def test_a_redacted_page_names_no_host_or_directory(steptrace, tmp_path, command):
    run = tmp_path / "secret-project" / "hidden-run"
    shutil.copytree(STORED, run)
    words = command, *[run] * (2 if command == "compare" else 1), "--html", "-"
    secrets = ["secret-project", "hidden-run", "/mnt", "(node, cpu)"]
    assert all(secret in steptrace(*words).stdout for secret in secrets)
    text = steptrace(*words, "--redact").stdout
    assert [secret for secret in [*secrets, '"node"'] if secret in text] == []
    assert "job.py:28" in text


def test_mistakes_are_named_and_leave_no_file(steptrace, tmp_path):
    def fails(status, *words):
        return the_one_line(steptrace(*words, check=False), status)

    page = tmp_path / "page.html"
    assert "cannot write" in fails(1, "report", STORED, "--html", tmp_path / "no" / "page.html")
    assert "No space" in fails(1, "report", STORED, "--html", "/dev/full")
    assert "both print" in fails(2, "report", STORED, "--html", "-", "--json")
    assert "99" in fails(1, "compare", STORED, f"{STORED}@99", "--html", page)
    assert list(tmp_path.iterdir()) == []
    done = steptrace("report", STORED, "--html", page, "--fail-on-findings", check=False)
    assert (done.returncode, done.stdout) == (3, steptrace("report", STORED).stdout)
    assert page.exists()


def test_an_aged_run_says_that_steps_are_summed(steptrace, open_page, tmp_path):
    shutil.copytree(STORED, tmp_path / "run")
    page = open_page("report", aged(steptrace, tmp_path / "run", 8))
    assert "summed up" in page.inner_text("#steps")
    points = data_of(page.content())["steps"]["points"]
    whole = data_of(steptrace("report", STORED, "--html", "-").stdout)["steps"]["points"]
    assert sum(p[0] for p in points[1:]) == pytest.approx(sum(p[0] for p in whole[1:]))


@pytest.mark.parametrize(
    ("ranks", "steps"),
    [
        (4096, 20),
        (3, 10_000),
        pytest.param(4096, 250, marks=pytest.mark.long),
        pytest.param(3, 1_000_000, marks=pytest.mark.long),
    ],
)
def test_one_late_rank_and_one_slow_step_show_in_a_large_run(made_up, open_file, ranks, steps):
    path = made_up("steps", ranks, steps)
    data = data_of(path.read_text())
    late_rank, slow_step = ranks * 2 // 3, steps // 10
    slowest = max(data["steps"]["points"], key=lambda point: point[2])
    assert slowest[2:4] == [172_000_000, slow_step]
    cells = [cell for row in data["lateness"]["rows"] for cell in row["cells"]]
    assert {cell[3] for cell in cells if cell[2] > 0} == {0, late_rank}
    assert data["ranks"][0]["rank"] == late_rank

    page = open_file(path)
    assert page.inner_text("h1") == f"Rank {late_rank} is slow"
    if steps > 200:
        page.click("#lateness button:text('Worst step')")
    worst = " ".join(read_out(page, "lateness"))
    assert f"step {slow_step}" in worst
    assert ("70.0 ms late" if ranks > 3 else "40.0 ms late") in worst
    if ranks > 64:
        assert "A row shows the latest of 64 ranks." in page.inner_text("#lateness")
        assert "Of 4,096 rows in the table of ranks" in page.inner_text("#cuts")


def test_a_crowd_of_names_stacks_and_findings_is_cut_and_says_so(made_up, open_file):
    path = made_up("crowded")
    page = open_file(path)
    cuts = page.inner_text("#cuts")
    for what in "findings", "of stacks", "600 host operators", "notes", "smaller", "long names":
        assert what in cuts
    data = data_of(path.read_text())
    assert set(data["flames"]) == {"peak", "live", "leaked", "cpu"}
    assert sum(node[3] for node in data["flames"]["peak"]["nodes"]) == 600 * 12 * 4096
    page.click("#memory button:text('At the peak')")
    flame = page.frame_locator("#memory iframe")
    for place in (
        page.locator(".finding .message"),
        page.locator("#stacks li"),
        page.locator("#operators td"),
        page.locator("#notes li:has-text('injected')"),
        flame.locator(".frame.own"),
    ):
        assert MARKUP in place.first.text_content()
    assert page.locator("#injected").count() == flame.locator("#injected").count() == 0


@pytest.mark.long
def test_a_crowded_comparison_is_cut_too(made_up, open_file):
    assert "changed rows" in open_file(made_up("crowded-pair")).inner_text("#cuts")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("torch_npu/two-ranks", "Device kernels"),
        *(
            pytest.param(*case, marks=pytest.mark.long)
            for case in [
                ("kineto/two-ranks", "Host operators"),
                ("kineto/a100-nccl", "Device kernels"),
                ("msprof/matmul", "Device kernels"),
                ("memory-snapshot/npu", "By call stack"),
                ("stragglers/slow-worker", "Slow rank"),
                ("stragglers/heavy-stage", "Imbalance"),
            ]
        ),
    ],
)
def test_imports(open_page, name, words):
    page = open_page("report", sample(name))
    assert words in page.inner_text("main")
    assert "Imported from" in page.inner_text("#verdict")
    try_every_view(page)


@pytest.mark.long
@pytest.mark.torch
def test_a_live_hang_has_its_stacks_grouped(steptrace, open_page, tmp_path):
    with Job(steptrace, tmp_path, "sleeps") as job:
        wait_until(lambda: "HANG" in job.said().upper(), "a hang")
        page = open_page("report", job.run)
    assert page.inner_text("h1").startswith("The job hung on rank 2")
    assert "still running" in page.inner_text("#verdict")
    assert page.locator("#stacks h3").all_inner_texts()[:2] == ["Rank 2", "Ranks 0-1, 3"]
    assert line("sleep") in page.inner_text("#stacks .blamed")


@pytest.mark.long
@pytest.mark.torch
@pytest.mark.parametrize(
    ("job", "headline"),
    [
        (["trouble.py", ".", "raises"], "Rank 1 crashed"),
        (["memory_exhaustion.py", "leak", "address"], "Rank 0 ran out of memory"),
    ],
)
def test_a_job_that_died(steptrace, open_page, tmp_path, job, headline):
    words = [tmp_path if word == "." else word for word in job]
    steptrace("run", "-o", tmp_path / "run", "--", *python_job(*words), check=False)
    page = open_page("report", tmp_path / "run")
    assert page.inner_text("h1").startswith(headline)
    assert socket.gethostname() in page.inner_text(".finding")
    try_every_view(page)


def test_slices_of_time_are_not_mixed_with_other_ranks_steps(steptrace, open_page, tmp_path):
    code = """
os.environ.update(RANK="1" if os.fork() else "0", WORLD_SIZE="2")
if os.environ["RANK"] == "0":
    steptrace.mark("idle")
    time.sleep(0.2)
else:
    for _ in range(9): steptrace.step()
    os.wait()"""
    run = tmp_path / "run"
    steptrace("run", "-o", run, *marks_job(code))
    idle, _ = steptrace.json("report", run)["ranks"]
    assert (idle["step_source"], idle["steps"] > 0) == ("time", True)
    typical = re.search(
        r"finished 0 to 9 steps; a typical step took (.*)\.", steptrace("report", run).stdout
    )[1]
    assert f"{typical} " in steptrace("report", run, "--rank", "1").stdout
    page = open_page("report", run)
    figures = " ".join(page.inner_text("#verdict").replace("µ", "u").split())
    assert f"Steps 0 to 9 Typical step {typical}" in figures
    assert "own marks" in page.inner_text("#steps")
