"""The flags of `steptrace msprof`: those in the manual, those it warns of, and mistakes."""

import re
from pathlib import Path

import pytest

from support.msprof import unhonoured
from support.runs import the_one_line

DOCS = Path(__file__).resolve().parent.parent / "docs" / "peers" / "msprof.md"
NO_CANN = {"STEPTRACE_CANN": "off"}


def documented_states():
    states = {}
    for names, state in re.findall(r"^\| (`--.*?) \|.*\| (\w+) \|$", DOCS.read_text(), re.M):
        states |= dict.fromkeys(re.findall(r"`--([\w-]+)`", names), state)
    return states


def test_the_manual_has_every_flag_and_its_state(steptrace):
    listed = re.findall(r"^ +--([\w-]+) .*?\[(\w+)\]", steptrace("msprof", "--help").stdout, re.M)
    assert len(listed) > 70
    assert documented_states() == dict(listed)


def test_what_cannot_be_honoured_warns_by_name(steptrace, tmp_path):
    values = {"aic-metrics": "Memory", "aiv-metrics": "Custom:0x49,8", "aiv-mode": "task-based"}
    values |= {"ge-api": "l1", "llc-profiling": "write", "instr-profiling-freq": "300"}
    values |= {"sys-devices": "all"}
    names = {name for name, state in documented_states().items() if state not in ("yes", "partly")}
    flags = [f"--{n}={values.get(n, '5' if n.endswith('freq') else 'on')}" for n in names]
    job = steptrace.build / "jobs" / "marks"
    assert (
        unhonoured(steptrace("msprof", f"--output={tmp_path}", *flags, job, env=NO_CANN)) == names
    )
    flags = ["--l2=off", "--dvpp-profiling=off", "--ge-api=off", "--task-time=on", "--hccl=on"]
    assert unhonoured(steptrace("msprof", f"--output={tmp_path}", *flags, job)) == set()
    flags = ["--task-time=l2", "--aic-mode=sample-based", "--sys-period=1", "--export=on"]
    assert unhonoured(steptrace("msprof", f"--output={tmp_path}", *flags, job)) == {
        flag[2:].split("=")[0] for flag in flags
    }


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "give an application"),
        ("--unknown=on true", "unknown option"),
        ("--msproftx=yes true", "one of on,off"),
        ("--output=a;b true", "--output"),
        ("--delay=0 true", "from 1 to 4294967295"),
        ("--duration=1.5 true", "from 1 to 4294967295"),
        ("--delay=1 --sys-period=1", "--delay needs an application"),
        ("--storage-limit=199MB true", "200MB to 4294967295MB"),
        ("--storage-limit=1GB true", "200MB to 4294967295MB"),
        ("--host-sys=cpu,gpu true", "any of cpu"),
        ("--host-sys=cpu --sys-period=1", "--host-sys-pid"),
        ("--sys-period=1", "--sys-devices"),
        ("--sys-period=2592001 --sys-devices=all", "from 1 to 2592000"),
        ("--sys-sampling-freq=11 true", "from 1 to 10"),
        ("--aic-metrics=Custom:1,2,3,4,5,6,7,8,9 true", "up to 8"),
        ("--environment=novalue true", "NAME=VALUE"),
        ("--application=true true", "second application"),
        ("--dynamic=on", "an application or --pid"),
        ("--dynamic=on --pid=1 true", "not both"),
        ("--dynamic=on --delay=1 true", "cannot go with --delay"),
        ("--pid=1", "--dynamic=on"),
        ("--mstx-domain-include=a true", "--msproftx=on"),
        ("--msproftx=on --mstx-domain-include=a --mstx-domain-exclude=b true", "cannot go with"),
        ("--export=on", "needs --output"),
        ("--export=on --query=on --output=.", "cannot go with --query"),
        ("--export=on --iteration-id=1 --output=.", "needs --model-id"),
        ("--export=on --type=db --summary-format=json --output=.", "--type=text"),
        ("--query=on --rule=communication --output=.", "--analyze=on"),
    ],
)
def test_mistakes_are_refused_before_anything_is_made(steptrace, tmp_path, flags, message):
    result = steptrace("msprof", *flags.split(), check=False, cwd=tmp_path)
    assert message in the_one_line(result, 2)
    assert list(tmp_path.iterdir()) == []
