"""Nodes on one machine, each with its own network, host name, boot id, processes and wall clock.

A node's namespaces have no names. They go with its first process, which ends with the tests.
"""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

from support.runs import JOBS
from support.trouble import children_of

SPACES = ["--net", "--uts", "--ipc", "--mount", "--pid"]
SET_UP = """
set -e
mount -t overlay overlay -o lowerdir=/etc,upperdir=etc,workdir=work /etc
mount --bind boot_id /proc/sys/kernel/random/boot_id
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run
hostname "$0"
ip link set lo up
echo ready
exec env --ignore-signal=CHLD cat
"""


class Node:
    def __init__(self, steptrace, directory, name, address, ahead_s, hosts):
        self.steptrace, self.name, self.address = steptrace, name, address
        self.directory, self.boot, self.children = directory / name, str(uuid.uuid4()), []
        for folder in "etc", "work":
            (self.directory / folder).mkdir(parents=True)
        clock = self.directory / "skewed_clock.so"
        flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-DAHEAD_MS={round(ahead_s * 1000)}"]
        source = JOBS / "skewed_clock" / "skewed_clock.c"
        subprocess.run(["cc", *flags, source, "-o", clock, "-ldl"], check=True)
        (self.directory / "etc" / "ld.so.preload").write_text(f"{clock}\n")
        (self.directory / "etc" / "hosts").write_text(hosts)
        (self.directory / "etc" / "nsswitch.conf").write_text("hosts: files\n")
        (self.directory / "boot_id").write_text(f"{self.boot}\n")
        self.holder = subprocess.Popen(
            ["unshare", *SPACES, "--kill-child", "--mount-proc", "sh", "-c", SET_UP, name],
            cwd=self.directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        said = self.holder.stdout.readline()
        if said != "ready\n":
            self.close()
            pytest.skip(f"cannot make a node's namespaces, which needs root: {said.strip()}")
        [self.first] = children_of(self.holder.pid)
        self.enter = ["nsenter", "--target", self.first, *SPACES]

    def start(self, *command, cwd="/", env=None):
        """Its output goes to the file `said`."""
        said = self.directory / f"said.{len(self.children)}"
        with said.open("w") as output:
            process = subprocess.Popen(
                [*self.enter, "env", "-C", str(cwd), *map(str, command)],
                env=self.steptrace.env(env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        process.said = said
        self.children.append(process)
        return process

    def run(self, *command, **options):
        return finish(self.start(*command, **options))

    def pids(self):
        """As this machine numbers them, without the node's first."""
        own, found = os.readlink(f"/proc/{self.first}/ns/pid"), []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if entry.name != self.first and os.readlink(entry / "ns" / "pid") == own:
                    found.append(int(entry.name))
        return found

    def signal(self, number):
        """Collectors too. All are stopped first, so that none sees another go."""
        pids = self.pids()
        for each in signal.SIGSTOP, number:
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, each)

    def close(self):
        self.holder.kill()
        for process in self.children:
            # nsenter stops when its child does.
            process.send_signal(signal.SIGCONT)
            process.wait(120)
        self.holder.communicate()


def finish(process, status=0):
    """Gives what it said."""
    process.wait(240)
    said = process.said.read_text(errors="replace")
    print(f"$ {shlex.join(process.args)}\n{said[-4000:]}")
    assert status is None or process.returncode == status
    return said


@contextlib.contextmanager
def two_nodes(steptrace, directory, ahead_s):
    """`alpha`, and `beta`, whose clock is ahead. They can reach each other and nothing else."""
    for program in "unshare", "nsenter", "ip":
        if not shutil.which(program):
            pytest.skip(f"no {program}: install iproute2 and util-linux")
    hosts = "127.0.0.1 localhost\n10.0.0.1 alpha\n10.0.0.2 beta\n"
    with contextlib.ExitStack() as stack:
        nodes = []
        for name, address, ahead in ("alpha", "10.0.0.1", 0), ("beta", "10.0.0.2", ahead_s):
            nodes.append(Node(steptrace, directory, name, address, ahead, hosts))
            stack.callback(nodes[-1].close)
        link = f"link add eth0 type veth peer name eth0 netns {nodes[1].first}"
        subprocess.run(["nsenter", "-t", nodes[0].first, "--net", "ip", *link.split()], check=True)
        for node in nodes:
            node.run("sh", "-ec", f"ip addr add {node.address}/24 dev eth0; ip link set eth0 up")
        yield nodes


def mpi_steps(directory):
    """Builds tests/jobs/mpi/steps.c."""
    if not shutil.which("mpicc"):
        pytest.skip("no mpirun and mpicc: install Open MPI")
    program, include = directory / "steps", JOBS.parent.parent / "include"
    source = JOBS / "mpi" / "steps.c"
    subprocess.run(["mpicc", source, "-I", include, "-o", program, "-ldl"], check=True)
    return program


def hosts_by_rank(report):
    return {rank["rank"]: rank["host"] for rank in report["ranks"]}


def found(report, *kinds):
    return [finding for finding in report["findings"] if finding["kind"] in kinds]


def assert_aligned(report, ahead_s):
    [_, clock] = report["clocks"]
    assert clock["aligned"] and abs(clock["offset_ns"] / 1e9 - ahead_s) < 0.05


def assert_is_slow(report, rank, host):
    """Others may be slow too on a loaded machine, but none so much."""
    slow = found(report, "slow_rank")[0]
    assert slow["ranks"] == [rank] and f"({host}," in slow["message"]
    assert found(report, "hang", "crash") == []
