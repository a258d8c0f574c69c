"""`pip install .` gives a steptrace that works outside the checkout."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    wheels = tmp_path_factory.mktemp("wheels")
    prefix = tmp_path_factory.mktemp("venv")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    # No build isolation, so that the test needs no network. Optimising would take a minute more.
    options = ["--no-build-isolation", "--no-index", "--config-settings=cmake.build-type=None"]
    subprocess.check_call([*pip, "wheel", *options, "-w", wheels, ROOT])
    venv.create(prefix, symlinks=True)
    subprocess.check_call(
        [*pip, "--python", prefix / "bin/python", "install", "--no-index", *wheels.iterdir()]
    )
    return prefix


@pytest.fixture(params=["steptrace", "python -m steptrace"])
def installed(request, prefix, tmp_path):
    """Runs the installed command with no trace of the checkout in its environment."""

    def run(*args, env=None, status=0):
        result = subprocess.run(
            [*request.param.split(), *args],
            env={"PATH": f"{prefix}/bin:/usr/bin:/bin", **(env or {})},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert result.returncode == status, result.stderr
        return result.stdout

    return run


def test_traces_a_job_with_its_own_library(installed, prefix):
    job = (
        "import steptrace\n"
        "for _ in range(3): steptrace.step()\n"
        "print(*{line.split()[-1] for line in open('/proc/self/maps') if 'libsteptrace' in line})"
    )
    library = installed("run", "-o", "out", "--", "python", "-c", job).strip()
    assert prefix.resolve() in Path(library).parents
    assert json.loads(installed("report", "out", "--json"))["ranks"][0]["steps"] == 3


@pytest.mark.parametrize(("name", "option"), [("heap", "--host-heap"), ("osrt", "--host-sys=osrt")])
def test_brings_the_optional_libraries(installed, prefix, name, option):
    job = ["grep", "-m1", "-o", f"/.*libsteptrace-{name}.so", "/proc/self/maps"]
    library = installed("run", "-o", "out", option, "--", *job).strip()
    assert prefix.resolve() in Path(library).parents


def test_brings_the_libraries_for_nvtx_and_ascend(installed, prefix):
    job = ["printenv", "NVTX_INJECTION64_PATH"]
    library = Path(installed("run", "-o", "out", "--", *job).strip())
    assert prefix.resolve() in library.parents
    assert library.with_name("libsteptrace-as-libascend_kernel_hook.so").is_file()


def test_brings_the_alert_rules(prefix):
    rules = prefix / "share/steptrace/alerts.yml"
    assert rules.read_text() == (ROOT / "share/steptrace/alerts.yml").read_text()


def test_the_package_has_the_version_of_the_program(installed, prefix):
    (metadata,) = prefix.glob("lib/*/site-packages/steptrace-*.dist-info")
    assert metadata.stem.partition("-")[2] in installed("--version").split()


def test_exits_as_the_job_did(installed):
    installed("run", "-o", "out", "--", "sh", "-c", "exit 7", status=7)


def test_the_job_inherits_no_ignored_signal(installed):
    job = ["grep", "SigIgn", "/proc/self/status"]
    assert installed("run", "-o", "out", "--", *job) == subprocess.check_output(job, text=True)


@pytest.mark.parametrize("env", [{}, {"LC_CTYPE": "C"}, {"LC_CTYPE": "C.UTF-8"}], ids=str)
def test_the_job_keeps_its_locale(installed, env):
    seen = installed("run", "-o", "out", "--", "sh", "-c", "echo ${LC_CTYPE-unset}", env=env)
    assert seen.strip() == env.get("LC_CTYPE", "unset")


def test_the_launcher_without_its_program_says_so(steptrace):
    result = subprocess.run(
        [sys.executable, "-m", "steptrace"], env=steptrace.env(), capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "pip" in result.stderr
