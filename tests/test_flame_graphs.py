"""Flame graphs of a real two-rank job, as folded stacks and as a page in a browser."""

import contextlib
import re
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.perfetto import start_browser

pytestmark = pytest.mark.torch

JOB = Path(__file__).parent / "jobs" / "flame_train.py"
# As in the job, which is slow to import.
STEPS, SPIKE, CACHE, LEAK, ODD = 200, 4 << 20, 1 << 20, 4096, 300_000
ODD_NAME = "a;b\n</script><b id=injected>前向</b>"
ROOTS = ["rank 0 cpu tensor", "rank 1 cpu tensor"]


@pytest.fixture(scope="module")
def run(steptrace, tmp_path_factory):
    out = tmp_path_factory.mktemp("flame") / "out@2"
    both = 'RANK=0 "$@" & RANK=1 "$@" && wait $!'
    steptrace("run", "-o", out, "--", "sh", "-c", both, "sh", sys.executable, JOB)
    return out


@pytest.fixture(scope="module")
def folded(steptrace, run):
    """Gives a (frames, bytes...) tuple for each line."""

    def export(*options):
        text = steptrace("export", run, "--format", "folded", "-o", "-", *options).stdout
        columns = 2 if "--baseline" in options else 1
        lines = [line.rsplit(" ", columns) for line in text.splitlines()]
        return [(stack.split(";"), *map(int, sizes)) for stack, *sizes in lines]

    return export


@pytest.fixture(scope="module")
def browser():
    with start_browser() as started:
        yield started


@pytest.fixture
def open_page(steptrace, run, browser, tmp_path):
    """Opens an export, and checks afterwards that it made no request and met no error."""
    path = tmp_path / "flame.html"
    requests, errors = [], []
    with contextlib.closing(browser.new_page(viewport={"width": 1200, "height": 800})) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))

        def show(*options):
            steptrace("export", run, "--format", "flamegraph", "-o", path, *options)
            page.goto(path.as_uri())
            return page

        yield show
    assert set(requests) == {path.as_uri()}
    assert errors == []


def by_root(lines):
    totals = Counter()
    for frames, size in lines:
        totals[frames[0]] += size
    return totals


def by_function(lines):
    """Of the innermost frames."""
    totals = Counter()
    for frames, size in lines:
        totals[frames[-1].split(" (")[0]] += size
    return totals


def frame(page, function):
    return page.locator(f'.frame[aria-label^="{function} ("]')


def share_of_width(page, locator):
    return locator.bounding_box()["width"] / page.locator("#graph").bounding_box()["width"]


def colour(locator):
    style = locator.evaluate("element => getComputedStyle(element).backgroundColor")
    return [int(part) for part in re.findall(r"\d+", style)[:3]]


@pytest.mark.parametrize("steps", [[], ["--steps", "50"]])
@pytest.mark.parametrize(("view", "field"), [("peak", "peak_bytes"), ("live", "live_bytes")])
def test_bytes_add_up_to_each_pool(steptrace, run, folded, view, field, steps):
    pools = steptrace.json("memory", run, *steps)["pools"]
    expected = {f"rank {p['rank']} {p['device']} {p['pool']}": p[field] for p in pools}
    assert sorted(expected) == ROOTS
    assert by_root(folded("--memory", view, *steps)) == expected


def test_the_default_is_the_peak_with_the_whole_stack(folded):
    lines = folded("--rank", "0")
    assert list(by_root(lines)) == ROOTS[:1]
    ((frames, size),) = [line for line in lines if line[0][-1].startswith("make_spike")]
    assert size == SPIKE
    assert [name.split(" (")[0] for name in frames] == [ROOTS[0], "<module>", "train", "make_spike"]
    path, line = re.fullmatch(r"make_spike \((.+):(\d+)\)", frames[-1]).groups()
    assert "empty(SPIKE_BYTES" in Path(path).read_text("utf-8").splitlines()[int(line) - 1]


@pytest.mark.parametrize(("step", "cache"), [(7, CACHE), (50, 0)])
def test_live_is_at_the_end_of_the_chosen_step(folded, step, cache):
    held = by_function(folded("--memory", "live", "--steps", step, "--rank", "1"))
    assert (held["make_spike"], held["make_cache"], held["make_leak"]) == (0, cache, step * LEAK)


def test_leaked_holds_the_leak_alone(folded):
    ((frames, size),) = folded("--memory", "leaked")
    assert frames[0] == ROOTS[1]
    assert frames[-1].startswith("make_leak (")
    assert size == STEPS * LEAK


def test_a_difference_has_the_baseline_first(run, folded):
    live = ["--memory", "live", "--steps", "50"]
    lines = folded(*live, "--baseline", f"{run}@10")
    changed = {(frames[0], frames[-1].split()[0]): (a, b) for frames, a, b in lines if a != b}
    assert changed == {
        (ROOTS[0], "make_cache"): (CACHE, 0),
        (ROOTS[1], "make_cache"): (CACHE, 0),
        (ROOTS[1], "make_leak"): (10 * LEAK, 50 * LEAK),
    }
    assert folded(*live, "--baseline", "@10") == lines
    assert folded(*live, "--baseline", run) == [(f, size, size) for f, size in folded(*live)]


def test_an_odd_name_stays_one_frame(folded):
    spelled = ODD_NAME.replace(";", r"\x3b").replace("\n", r"\x0a")
    assert by_function(folded())[spelled] == 2 * ODD


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--memory", "leaked", "--rank", "0"], 0, "No leak was found"),
        (["--pool", "driver"], 0, "No driver pool was recorded; the run has: tensor."),
        (["--baseline", "@999"], 1, "--baseline: no such step was recorded; the run has steps 1-"),
        (["--baseline", "no-such-run"], 1, "--baseline: "),
        (["--baseline", "@x"], 2, "'x' is not a list of numbers"),
        (["--memory", "all"], 2, "'all' is not peak, live or leaked"),
        (["--pool", "gpu"], 2, "'gpu' is not one of tensor"),
        (["--format", "chrome", "--memory", "live"], 2, "are for flamegraph and folded"),
    ],
)
def test_no_result_says_why(steptrace, run, options, status, message):
    form = [] if "--format" in options else ["--format", "folded"]
    done = steptrace("export", run, "-o", "-", *form, *options, check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_the_mouse_shows_figures_and_zooms(open_page, folded):
    page = open_page("--rank", "0")
    share = SPIKE / by_root(folded("--rank", "0"))[ROOTS[0]]
    spike = frame(page, "make_spike")
    assert share_of_width(page, spike) == pytest.approx(share, abs=0.002)
    spike.hover()
    assert page.inner_text("#figures") == f"4.00 MiB (4,194,304 bytes) · {share:.1%} of all"
    spike.click()
    assert share_of_width(page, spike) == 1
    assert frame(page, "make_cache").count() == 0
    page.click("#reset")
    assert frame(page, "make_cache").count() == 1


def test_the_keyboard_moves_searches_and_zooms(open_page):
    page = open_page()
    for key in ["ArrowDown", "ArrowLeft", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    assert page.inner_text("#name") == ROOTS[1]
    assert frame(page, "make_spike").count() == 1
    page.keyboard.press("Escape")
    page.keyboard.type("/MAKE_sp")
    assert page.locator(".match").count() == 2
    assert page.inner_text("#matches").startswith("Matched: 8.00 MiB")
    page.keyboard.press("Enter")
    assert share_of_width(page, frame(page, "make_spike")) == 1
    page.keyboard.press("ArrowUp")
    assert page.inner_text("#name").startswith("train (")
    # Every frame of this stack is in the job's file, and the bytes count once.
    page.fill("#search", JOB.name)
    assert page.inner_text("#matches").endswith(", 100.0%")


def test_markup_in_a_name_stays_text(open_page):
    page = open_page("--rank", "0")
    page.locator(".frame", has_text="injected").click()
    assert page.text_content("#name").startswith(ODD_NAME + " (")
    assert page.locator("#injected").count() == 0


def test_a_difference_is_coloured_in_both_themes(open_page):
    page = open_page("--rank", "1", "--memory", "live", "--steps", "50", "--baseline", "@10")
    backgrounds = []
    for scheme in ["light", "dark"]:
        page.emulate_media(color_scheme=scheme)
        grew, shrank = colour(frame(page, "make_leak")), colour(frame(page, "make_cache"))
        assert grew[0] > grew[2]
        assert shrank[2] > shrank[0]
        backgrounds.append(colour(page.locator("body")))
    assert min(backgrounds[0]) > 200 > 50 > max(backgrounds[1])
    frame(page, "make_leak").hover()
    assert page.inner_text("#figures").startswith("+160 KiB (163,840 bytes)")
    page.check("#changes")
    assert share_of_width(page, frame(page, "make_leak")) == pytest.approx(
        40 * LEAK / (40 * LEAK + CACHE), abs=0.002
    )


def test_an_empty_page_says_why(open_page):
    page = open_page("--memory", "leaked", "--rank", "0")
    assert page.inner_text("#empty") == "No leak was found in the chosen steps."
    assert page.locator(".frame").count() == 0
