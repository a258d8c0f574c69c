"""What other users of a machine or a file system can see of a run, or do through it."""

import os
import re
import stat
import subprocess

import pytest

from support.runs import marks_job, stepping_job, the_one_line, trace_files

HOST = os.uname().nodename


@pytest.mark.parametrize("umask", [0o000, 0o077, 0o777])
def test_modes_whatever_the_umask(steptrace, tmp_path, umask):
    run = tmp_path / "new" / "run"
    command = [steptrace.binary, "run", "-o", run, "--host-sys", "cpu", "--", *stepping_job(2)]
    subprocess.run(command, env=steptrace.env(), preexec_fn=lambda: os.umask(umask), check=True)
    assert len(trace_files(run)) == 3
    for path in tmp_path.rglob("*"):
        mode = 0o750 if path.is_dir() else 0o640
        assert stat.S_IMODE(path.stat().st_mode) == mode & ~(umask & 0o077), path


def refusal(steptrace, run):
    return the_one_line(steptrace("run", "-o", run, "--", "echo", "started", check=False), 1)


@pytest.mark.parametrize("mode", [0o777, 0o1777])
@pytest.mark.parametrize("inner", [".", HOST])
def test_a_directory_that_everyone_can_write_to_is_refused(steptrace, tmp_path, inner, mode):
    run = tmp_path / "run"
    (run / inner).mkdir(parents=True)
    (run / inner).chmod(mode)
    assert f"everyone can write to {run / inner}," in refusal(steptrace, run)
    env = steptrace.env({"LD_PRELOAD": steptrace.library, "STEPTRACE_OUTPUT": run})
    done = subprocess.run(stepping_job(1), env=env, capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.count("everyone can write") == 1
    assert list((run / inner).iterdir()) == []


@pytest.mark.parametrize("mode", [0o2770, 0o1777])
def test_a_shared_parent_is_fine(steptrace, tmp_path, mode):
    tmp_path.chmod(mode)
    steptrace("run", "-o", tmp_path / "run", "--", *stepping_job(1))
    assert len(trace_files(tmp_path / "run")) == 2


@pytest.mark.parametrize("name", [HOST, f"{HOST}/usage"])
def test_a_link_in_place_of_our_own_is_refused(steptrace, tmp_path, name):
    run, elsewhere = tmp_path / "run", tmp_path / "elsewhere"
    elsewhere.mkdir()
    (run / name).parent.mkdir(parents=True)
    (run / name).symlink_to(elsewhere if name == HOST else elsewhere / "file")
    assert re.search(f"{re.escape(name)} is a (symbolic )?link", refusal(steptrace, run))
    assert list(elsewhere.iterdir()) == []


def test_ageing_follows_no_link(steptrace, tmp_path):
    run, other = tmp_path / "run", tmp_path / "other"
    steptrace("run", "-o", other, "--", *stepping_job(3000))
    kept = max(trace_files(other), key=lambda path: path.stat().st_size)
    content = kept.read_bytes()
    (run / HOST).mkdir(parents=True)
    for name in "ageing.part", kept.name:
        (run / HOST / name).symlink_to(kept)
    job = "for _ in range(900): steptrace.mark(os.urandom(125).hex()); time.sleep(0); " + (
        "[steptrace.mark(os.urandom(125).hex()) for _ in range(9)]; steptrace.step()"
    )
    steptrace("run", "-o", run, "--storage-limit", "1MB", "--", *marks_job(job))
    assert steptrace.json("report", run)["ranks"][0]["detail_removed_to_step"]
    assert kept.read_bytes() == content and (run / HOST / kept.name).is_symlink()


@pytest.mark.parametrize("given", ["~/训练 一", "sub/../训练 一", "./训练 一/"])
def test_paths(steptrace, tmp_path, given):
    (tmp_path / "sub").mkdir()
    place = {"cwd": tmp_path, "env": {"HOME": tmp_path}}
    job = marks_job("os.chdir('/'); steptrace.step()")
    steptrace("run", f"--output={given}", "--", *job, **place)
    assert len(trace_files(tmp_path / "训练 一")) == 2
    assert steptrace.json("report", given, **place)["ranks"][0]["steps"] == 1
    steptrace("export", given, "-f", "chrome", f"--output={given.rstrip('/')}.json", **place)
    assert (tmp_path / "训练 一.json").exists()


def test_no_secret_is_stored(steptrace, tmp_path):
    words = ["--token=hunter2", "--password", "hunter2.py", "s3://me:hunter2@b/c", "--lr", "3"]
    env = {"MY_SETTING": "hunter2", "HF_TOKEN": "hunter2", "MALLOC_ARENA_MAX": "3"}
    job = ["env", "API_KEY=hunter2", *stepping_job(1), *words]
    steptrace("run", "-o", tmp_path, "--", *job, env=env)
    command = steptrace.json("report", tmp_path)["ranks"][0]["command"]
    assert command.endswith("--token=*** --password *** s3://***@b/c --lr 3")
    unpack = [steptrace.build / "jobs" / "unpack_blocks", *trace_files(tmp_path)]
    stored = subprocess.check_output(unpack)
    assert b"MALLOC_ARENA_MAX=3" in stored and b"API_KEY=***" in stored
    assert b"hunter2" not in stored and b"MY_SETTING" not in stored


NAME = "a\x1b[31m\x07\r\x9b\u202e</script><img>\nforged"
NAMED_JOB = f"""
import ctypes
name = {NAME!r}
ctypes.CDLL(None).prctl(15, name.encode())
exec(compile('''
def spin(kept=[]):
    end = time.time() + 0.05
    while time.time() < end: pass
    kept.append(bytes(range(256)) * 8000)
    time.sleep(0.002)
''', name, "exec"))
spin.__code__ = spin.__code__.replace(co_name=name)
for _ in range(10):
    with steptrace.range(name): spin()
    steptrace.mark(name)
    steptrace.step()
raise ValueError(name)
"""


def test_names_stay_text_in_every_output(steptrace, tmp_path):
    run, script = tmp_path / NAME.replace("/", ""), tmp_path / f"{NAME.replace('/', '')}.py"
    script.write_text("import os, sys, time, steptrace\nos.close(2)\n" + NAMED_JOB)
    options = ["--host-heap", "--sample-hz", "--host-sys=cpu,osrt", f"--run-id={NAME}"]
    results = [steptrace("run", "-o", run, *options, "--", marks_job("")[0], script, check=False)]
    for words in ["report"], ["ops"], ["host"], ["memory"], ["compare", f"{run}@3"]:
        for form in [], ["--json"]:
            results.append(steptrace(*words, run, *form, check=False))
    for form in ["chrome"], ["folded", "--memory=live"], ["flamegraph", "--memory=live"]:
        results.append(steptrace("export", run, "-o", "-", "-f", *form))
    assert "<img>" not in results[-1].stdout
    results += [
        steptrace(*words, check=False) for words in (["report", NAME], [NAME], ["run", NAME])
    ]
    assert sum("forged" in result.stdout for result in results) >= 8
    for result in results:
        found = re.search("[\x1b\x07\x9b\u202e]|\nforged", result.stdout + result.stderr)
        assert not found, result.args
