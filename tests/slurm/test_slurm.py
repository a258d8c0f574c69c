"""A real Slurm on two nodes with clocks hours apart. `make test-slurm` runs this."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from support.nodes import assert_aligned, assert_is_slow, found, hosts_by_rank, mpi_steps, two_nodes
from support.runs import JOBS, steps_by_rank
from support.trouble import wait_until

AHEAD_S = -2 * 3600
HOSTS = {0: "alpha", 1: "alpha", 2: "beta", 3: "beta"}
CONFIGURATION = """
ClusterName=test
SlurmctldHost=alpha
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=/run/munge.socket
PluginDir={plugins}
StateSaveLocation={directory}
SlurmdSpoolDir={directory}/%n
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=pmix
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
TmpFS=/run
MailProg=/bin/true
NodeName=alpha,beta CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, steptrace, root, directory, nodes):
        self.steptrace, self.node = steptrace, nodes[0]
        self.program = mpi_steps(directory)
        [plugins] = root.glob("usr/lib/*/slurm-wlm")
        configuration = directory / "slurm.conf"
        configuration.write_text(CONFIGURATION.format(directory=directory, plugins=plugins))
        # The nodes see no cgroups, and this plugin does not look for any until it is used.
        (directory / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        self.env = {
            "SLURM_CONF": configuration,
            "PATH": f"{root}/usr/bin:{root}/usr/sbin:{steptrace.build}/bin:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": f"{plugins}:{plugins.parent}",
            "OMPI_MCA_btl": "self,tcp",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_rtc": "^hwloc",
            "OMPI_MCA_mpi_yield_when_idle": 1,
            "OMPI_ALLOW_RUN_AS_ROOT": 1,
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1,
        }
        key = os.urandom(128)
        for node in nodes:
            self.start_munge(node, key)
        self.node.start("slurmctld", "-D", env=self.env)
        for node in nodes:
            node.start("slurmd", "-D", "-d", root / "usr/sbin/slurmstepd", env=self.env)
        wait_until(lambda: self("sinfo", "-h", "-o", "%D %T") == "2 idle\n", "idle nodes")

    def start_munge(self, node, key):
        run = Path(f"/proc/{node.first}/root/run")
        (run / "munge.key").write_bytes(key)
        (run / "munge.key").chmod(0o400)
        files = [f"--{kind}-file=/run/munge.{kind}" for kind in ("key", "pid", "seed")]
        node.start("munged", "-F", *files, "--socket=/run/munge.socket", env=self.env)
        wait_until((run / "munge.socket").exists, "munge")

    def __call__(self, *command, cwd="/"):
        return self.node.run(*command, cwd=cwd, env=self.env)

    def submit(self, directory, script, *options):
        """Gives the job's id."""
        script = script.format(steps=shlex.quote(str(self.program)))
        (directory / "job.sh").write_text(f"#!/bin/sh\n{script}\n")
        return self("sbatch", "--parsable", *options, "job.sh", cwd=directory).strip()

    def finish(self, directory):
        wait_until(lambda: not self("squeue", "-h"), "an empty queue")
        said = "".join(path.read_text() for path in sorted(directory.glob("slurm-*.out")))
        print(said)
        return said

    def batch(self, directory, script, *options):
        """Gives the default directory, and what the job said."""
        job = self.submit(directory, script, *(options or ["-N2", "--ntasks-per-node=2"]))
        return directory / f"steptrace-{job}", self.finish(directory)

    def attempts(self, run):
        count = len(self.steptrace.json("report", run)["attempts"])
        return [self.steptrace.json("report", run, "--attempt", n + 1) for n in range(count)]


@pytest.fixture(scope="module")
def slurm(steptrace, tmp_path_factory):
    if not os.environ.get("STEPTRACE_SLURM"):
        pytest.skip("no Slurm: run make test-slurm")
    directory = tmp_path_factory.mktemp("slurm")
    with two_nodes(steptrace, directory, AHEAD_S) as nodes:
        yield Slurm(steptrace, Path(os.environ["STEPTRACE_SLURM"]), directory, nodes)


def steps_of(report):
    return sorted(steps_by_rank(report).values())


@pytest.mark.parametrize("line", ["srun steptrace run --", "steptrace run -- srun"])
def test_a_slow_rank(slurm, tmp_path, line):
    run, said = slurm.batch(tmp_path, line + " {steps} 30 slow 3")
    [report] = slurm.attempts(run)
    assert hosts_by_rank(report) == HOSTS
    assert_aligned(report, AHEAD_S)
    assert_is_slow(report, 3, "beta")
    assert said.count("ranks finished") == said.count("4 ranks finished 30 steps") == 1
    assert "No end" not in said and "no record" not in said

    (run / "beta").rename(tmp_path / "lost")
    [report] = slurm.attempts(run)
    assert "Of the nodes that Slurm gave it, nothing is here from beta." in report["notes"]


def test_mpirun_in_an_allocation(slurm, tmp_path):
    run, _ = slurm.batch(tmp_path, "mpirun --bind-to none steptrace run -- {steps} 30 slow 2")
    [report] = slurm.attempts(run)
    assert hosts_by_rank(report) == HOSTS
    assert_is_slow(report, 2, "beta")


def test_steps_are_attempts_in_their_order(slurm, tmp_path):
    script = """
    srun -N1 -n2 -w alpha steptrace run -- {steps} 4
    srun -N1 -n2 -w beta steptrace run -- {steps} 5
    """
    run, _ = slurm.batch(tmp_path, script)
    assert [steps_of(report) for report in slurm.attempts(run)] == [[4, 4], [5, 5]]


def test_steps_that_run_at_once(slurm, tmp_path):
    step = "srun --exact -n2 --ntasks-per-node=1 steptrace run -- {steps}"
    run, _ = slurm.batch(tmp_path, f"{step} 40 & {step} 50 & wait", "-N2", "-n4", "--exclusive")
    assert sorted(steps_of(report) for report in slurm.attempts(run)) == [[40, 40], [50, 50]]


def test_two_steps_inside_one_run(slurm, tmp_path):
    run, said = slurm.batch(tmp_path, "steptrace run -- sh -c 'srun {steps} 4; srun {steps} 5'")
    assert [steps_of(report) for report in slurm.attempts(run)] == [[4] * 4, [5] * 4]
    assert "4 ranks finished 5 steps" in said


@pytest.mark.parametrize("options", ["", "-o all"])
def test_an_array(slurm, tmp_path, options):
    script = f"srun steptrace run {options} -- {{steps}} $SLURM_ARRAY_TASK_ID"
    slurm.batch(tmp_path, script, "-N2", "--ntasks-per-node=1", "--array=30,40")
    runs = [tmp_path / "all"] if options else list(tmp_path.glob("steptrace-*"))
    reports = [report for run in runs for report in slurm.attempts(run)]
    assert len(runs) == (1 if options else 2)
    assert sorted(map(steps_of, reports)) == [[30, 30], [40, 40]]


def test_a_hang_and_a_requeue(slurm, tmp_path):
    script = """
    [ -z "$SLURM_RESTART_COUNT" ] && fault='hangs 2'
    srun steptrace run --hang-after 1 -- {steps} 12 $fault
    """
    job = slurm.submit(tmp_path, script, "-N2", "--ntasks-per-node=2", "--requeue")
    output = tmp_path / f"slurm-{job}.out"
    wait_until(lambda: output.exists() and "Rank 2 (beta" in output.read_text(), "a live verdict")
    slurm("scontrol", "requeue", job)
    wait_until(lambda: slurm("squeue", "-h", "-o", "%T") == "PENDING\n", "the requeue")
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now+2")
    slurm.finish(tmp_path)
    hung, second = slurm.attempts(tmp_path / f"steptrace-{job}")
    [hang] = found(hung, "hang", "crash")
    assert (hang["kind"], hang["ranks"]) == ("hang", [2])
    assert steps_of(second) == [12] * 4 and found(second, "hang", "crash") == []


def test_torchrun_on_each_node(slurm, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"]
    torchrun += ["--master-addr=alpha", str(JOBS / "node_training.py"), "40", "slow", "3"]
    script = f"PET_NODE_RANK=$SLURM_NODEID exec steptrace run -- {shlex.join(torchrun)}"
    line = f"srun sh -c {shlex.quote(script)}"
    run, said = slurm.batch(tmp_path, line, "-N2", "--ntasks-per-node=1")
    [report] = slurm.attempts(run)
    assert hosts_by_rank(report) == HOSTS
    assert_aligned(report, AHEAD_S)
    assert_is_slow(report, 3, "beta")
    assert said.count("ranks finished") == 1
