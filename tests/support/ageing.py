"""Ages a finished run at once, with no need to fill its storage limit."""

import shutil
import subprocess

SAME_WHEN_AGED = "kind", "ranks", "cause", "oom_cause", "requested_bytes"


def aged(steptrace, run, stride):
    """A copy with one step in `stride` whole. At 1 it has only lost its detail."""
    copy = run.with_name(f"{run.name}-aged-{stride}")
    (copy / "node").mkdir(parents=True)
    for path in run.rglob("*.stt"):
        shutil.copy(path, copy / "node")
    subprocess.check_call([steptrace.build / "jobs" / "age_run", copy, "node", str(stride)])
    return copy


def verdicts(report):
    findings = sorted(report["findings"], key=lambda finding: finding["kind"])
    return [{field: finding.get(field) for field in SAME_WHEN_AGED} for finding in findings]


def check_ageing_keeps_the_failure(steptrace, run):
    def failure(path):
        [oom] = [f for f in steptrace.json("report", path)["findings"] if f["kind"] == "oom"]
        return [oom.get(field) for field in (*SAME_WHEN_AGED, "where", "step", "device")]

    for stride in 8, 1024:
        assert failure(aged(steptrace, run, stride)) == failure(run)
