"""--help, the man page and bash's completion say what the program takes."""

import contextlib
import os
import re
import select
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.help import actions_of, help_of, options_of, pages, section
from support.runs import the_one_line

ROOT = Path(__file__).resolve().parent.parent
MAN_PAGE = ROOT / "share/man/man1/steptrace.1"
COMPLETION = ROOT / "share/bash-completion/completions/steptrace"
BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")


def is_accepted(steptrace, words, folder):
    """Without a PATH no job starts, and without runs nothing is read or controlled."""
    env = {"PATH": folder, "HOME": folder, "SYSTRACE_DUMP_PATH": folder / "dump"}
    try:
        done = subprocess.run(
            [steptrace.binary, *words],
            env=steptrace.env(env),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=0.3 if words[0] == "watch" else 60,
        )
    except subprocess.TimeoutExpired:
        return words[0] == "watch"  # it waits for the run
    return done.returncode in (0, 1)


def test_every_command_and_action_has_an_example_that_it_accepts(steptrace, tmp_path):
    assert len(pages(steptrace)) == 22
    assert not is_accepted(steptrace, ["report", "out", "--htlm", "x"], tmp_path)
    for name, text in {"": help_of(steptrace), **pages(steptrace)}.items():
        lines = [shlex.split(line, comments=True) for line in section(text, "Examples")]
        examples = [words[words.index("steptrace") + 1 :] for words in lines if words]
        assert any(words[: len(name.split())] == name.split() for words in examples), name
        for action in actions_of(text):
            shown = "\n".join(section(help_of(steptrace, name, action), "Examples"))
            assert action in shown.split(), action
        for words in examples:
            assert is_accepted(steptrace, words, tmp_path), words


def test_help_is_asked_for_in_any_way_and_starts_nothing(steptrace, tmp_path):
    options = {"cwd": tmp_path, "env": {"SYSTRACE_DUMP_PATH": "dump"}}
    for name, text in pages(steptrace).items():
        assert text.startswith(f"Usage: steptrace {name} ")
        assert steptrace(*name.split(), "--help", **options).stdout == text
    assert steptrace("-h").stdout == steptrace("--help").stdout == help_of(steptrace)
    assert steptrace("ctl", "out", "start", "-h").stdout == help_of(steptrace, "ctl")
    assert steptrace("help", "run", "touch", **options).stdout == help_of(steptrace, "run")
    steptrace("complete", "systrace", "run", "touch", "made", "", **options)
    assert list(tmp_path.iterdir()) == []
    assert "unknown command 'fly'" in the_one_line(steptrace("help", "fly", check=False), 2)


def test_version(steptrace):
    version = re.search(r'^version = "(.*?)"', (ROOT / "pyproject.toml").read_text(), re.M)
    assert steptrace("--version").stdout == f"steptrace {version[1]}\n"


@pytest.mark.parametrize("command", [[], ["run"], ["export"], ["systrace"]])
def test_help_fits_a_terminal(steptrace, command):
    terminal, program_side = os.openpty()
    with subprocess.Popen([steptrace.binary, "help", *command], stdout=program_side):
        os.close(program_side)
        shown = b""
        with contextlib.suppress(OSError):
            while part := os.read(terminal, 4096):
                shown += part
    os.close(terminal)
    assert shown.decode().split() == help_of(steptrace, *command).split()
    assert max(map(len, shown.splitlines())) <= 80


def test_the_man_page_is_current(steptrace):
    made = [sys.executable, ROOT / "scripts/man_page.py", steptrace.binary]
    assert MAN_PAGE.read_text() == subprocess.check_output(made, text=True), "run `make man`"


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not installed")
def test_the_man_page_renders_every_option_and_example(steptrace):
    groff = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou", MAN_PAGE]
    done = subprocess.run(groff, capture_output=True, encoding="utf-8", check=True)
    assert done.stderr == ""
    for text in pages(steptrace).values():
        for part in [*options_of(text), *section(text, "Examples")]:
            assert part in done.stdout


def offered(steptrace, *words):
    kind, *candidates = subprocess.check_output(
        [steptrace.binary, "complete", *words], text=True
    ).splitlines()
    return candidates if kind == "words" else []


def test_every_option_is_offered_and_every_offered_value_is_accepted(steptrace, tmp_path):
    around = {
        "run": (["--level=kernel"], ["absent"]),
        "ctl": (["out", "start"], []),
        "compare": (["a", "b"], []),
        "export": (["out", "-o", "x", "-f", "folded"], []),
        "msleaks": ([], ["absent"]),
    }
    tried = 0
    for name, text in pages(steptrace).items():
        assert offered(steptrace, *name.split(), "-") == [*options_of(text), "--help"]
        for option in options_of(text) if name in around else []:
            for word in offered(steptrace, name, f"{option}=") if options_of(text)[option] else []:
                before, after = around[name]
                assert is_accepted(steptrace, [name, *before, word, *after], tmp_path), word
                tried += 1
    assert tried > 70


# What is typed before Tab, and what Tab adds.
COMPLETIONS = [
    ("steptrace rep", "ort "),
    ("steptrace coll", ""),
    ("steptrace --v", "ersion "),
    ("steptrace help doc", "tor "),
    ("steptrace report out --fail", "-on-findings "),
    ("steptrace run --level k", "ernel "),
    ("steptrace run --level=k", "ernel "),
    ("steptrace run --host-sys=cpu,n", "etwork "),
    ("steptrace run --metrics node:9400 --sample-hz --lev", "el "),
    ("steptrace run --budget res", ""),
    ("steptrace export out -f perf", "etto "),
    ("steptrace msleaks --collect-mode=", "immediate "),
    ("steptrace msprof --summary-format=j", "son "),
    ("steptrace run -o res", "ults/"),
    ("steptrace msprof --output=res", "ults/"),
    ("steptrace report resu", ""),
    ("steptrace report resul", "ts/"),
    ("steptrace compare results two", r"\ words.json "),
    ("steptrace report results --html resum", "e.txt "),
    ("steptrace ctl results sto", "p "),
    ("steptrace ctl --rank 0 results off gc sam", "pling "),
    ("steptrace systrace enable MS", "PTI "),
    ("steptrace systrace set L2=t", "rue "),
    ("steptrace systrace convert_io_to_timeline --in", "put "),
    ("steptrace links results msm", "emscope "),
    ("steptrace run -o out -- train-a-", "model "),
    ("steptrace systrace run train-a-", "model "),
    ("steptrace run -- cat resum", "e.txt "),
    ("steptrace run -- cat --lev", ""),
]
# With the bash-completion package, the job's command completes in its own way.
HANDED_OVER = [
    ("steptrace run --level=op -- train-a-model --ep", "ochs "),
    ("steptrace run -o out train-a-model --size=1 --ep", "ochs "),
]


def lines_after_tab(steptrace, folder, start_up, lines):
    """Types into a real bash. Ctrl-T then prints the line and clears it."""
    show = r"""bind -x '"\C-t": printf "[[%s]]\n" "$READLINE_LINE"; READLINE_LINE='"""
    (folder / "rc").write_text("\n".join([*start_up, f". {shlex.quote(str(COMPLETION))}", show]))
    path = os.pathsep.join([str(steptrace.binary.parent), str(folder / "bin"), os.defpath])
    env = {"PATH": path, "HOME": folder, "TERM": "dumb", "INPUTRC": os.devnull}
    terminal, shell_side = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], shell_side)
    bash = ["setsid", "--ctty", "bash", "--rcfile", "rc", "-i"]
    shown = b""

    def wait_for(mark, count):
        nonlocal shown
        while shown.count(mark) < count:
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096)

    with subprocess.Popen(bash, env=env, cwd=folder, **streams) as shell:
        try:
            for done, line in enumerate(lines):
                wait_for(b"ready>", done + 1)
                os.write(terminal, f"{line}\t\x14".encode())
                wait_for(b"]]", done + 1)
        finally:
            shell.kill()
            os.close(terminal)
            os.close(shell_side)
    return re.findall(r"\[\[(.*)\]\]", shown.decode())


@pytest.mark.parametrize("with_package", [False, True])
def test_bash_completes(steptrace, tmp_path, with_package):
    if with_package and not BASH_COMPLETION.exists():
        pytest.skip("bash-completion is not installed")
    for name in ["results", "bin"]:
        (tmp_path / name).mkdir()
    for name in ["resume.txt", "two words.json", "bin/train-a-model"]:
        (tmp_path / name).touch(0o755)
    start_up = ["PS1='ready>'", "complete -W --epochs train-a-model"]
    start_up += [f". {BASH_COMPLETION}"] * with_package
    cases = COMPLETIONS + HANDED_OVER * with_package
    lines = lines_after_tab(steptrace, tmp_path, start_up, [typed for typed, _ in cases])
    assert lines == [typed + added for typed, added in cases]
