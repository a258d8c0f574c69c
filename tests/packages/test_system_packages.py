"""The .deb and the .rpm, each installed into a root of its own."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from installed import ARCHES, ROOT, Installed, cached, call, compile_job, files_under, package

AS_ROOT = ["unshare", "--map-root-user"]
CHROOT = """
mount --rbind /proc "$0/proc" && mount --rbind /dev "$0/dev" && exec /usr/sbin/chroot "$0" "$@"
"""


def dpkg(root, *args):
    if not root.exists():
        (root / "var/lib/dpkg").mkdir(parents=True)
        (root / "var/lib/dpkg/status").write_text(call("dpkg", "--status", "libc6:amd64"))
    return call(*AS_ROOT, "dpkg", f"--root={root}", f"--log={root}/var/log", *args)


def rpm(root, *args):
    # No package in this root provides glibc.
    return call(*AS_ROOT, "rpm", "--root", root, "--dbpath", "/var/lib/rpm", "--nodeps", *args)


def install(kind, root, arch="x86_64"):
    if kind == "deb":
        foreign = ["--force-architecture", "--force-depends"] if arch != "x86_64" else []
        dpkg(root, "--install", *foreign, package(kind, arch))
    else:
        rpm(root, "--install", "--ignorearch", package(kind, arch))
    return root / "usr"


@pytest.mark.parametrize("kind", ["deb", "rpm"])
def test_installs_traces_and_leaves_nothing(tmp_path, kind):
    root = tmp_path / "root"
    prefix = install(kind, root)
    installed = Installed(prefix, tmp_path)
    installed.check_c_job(compile_job(tmp_path / "job", prefix))
    installed.check_data()
    installed.env["PYTHONPATH"] = str(prefix / "share/steptrace/python")
    installed.check_python_job(sys.executable)

    if kind == "deb":
        assert (prefix / "lib/python3/dist-packages/steptrace/__init__.py").is_file()
        dpkg(root, "--remove", "steptrace")
    else:
        rpm(root, "--erase", "steptrace")
    left = [name for name in files_under(root) if not name.startswith("var")]
    assert [name for name in left if "steptrace" in name or not (root / name).is_dir()] == []


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("kind", ["deb", "rpm"])
def test_holds_the_wheels_binaries_and_the_licences_in_folders_of_its_own(tmp_path, kind, arch):
    prefix = install(kind, tmp_path / "root", arch)
    wheel = zipfile.ZipFile(package("wheel", arch))
    for name in wheel.namelist():
        if name.startswith("steptrace/"):
            assert (prefix / "lib" / name).read_bytes() == wheel.read(name)
    assert {path.name for path in (prefix / "lib").iterdir()} <= {"steptrace", "python3"}
    assert [path.name for path in (prefix / "bin").iterdir()] == ["steptrace"]
    name = {"deb": "doc/steptrace/copyright", "rpm": "licenses/steptrace/LICENSE"}[kind]
    licence = prefix / "share" / name
    assert licence.read_text() == (ROOT / "LICENSE").read_text()
    assert "Meta Platforms" in licence.with_name("THIRD-PARTY-NOTICES").read_text()


def test_apt_can_meet_the_dependencies():
    assert "Inst steptrace" in call("apt-get", "install", "--simulate", package("deb"))


@pytest.mark.parametrize("arch", ARCHES)
def test_the_rpm_needs_glibc_alone_and_owns_no_shared_folder(arch):
    def query(option):
        return call("rpm", "--query", "--package", *option, package("rpm", arch)).splitlines()

    assert query(["--queryformat", "%{ARCH}"]) == [arch]
    needed = [line for line in query(["--requires"]) if not line.startswith("rpmlib(")]
    assert needed == ["libc.so.6(GLIBC_2.28)(64bit)"]
    assert "libdw.so.1()(64bit)" in query(["--recommends"])
    assert [path for path in query(["--list"]) if "steptrace" not in path] == []


def test_the_rpm_runs_where_there_is_only_glibc_2_28(tmp_path):
    root = tmp_path / "root"
    prefix = install("rpm", root)
    shutil.copytree(cached("dist-env", "x86_64") / "lib64", root / "lib64", symlinks=True)
    for name in ["proc", "dev", "tmp"]:
        (root / name).mkdir()
    compile_job(root / "job", prefix, "x86_64")
    inside = [*AS_ROOT, "--mount", "sh", "-c", CHROOT, root, "/usr/bin/steptrace"]
    installed = Installed(prefix, tmp_path, inside)
    assert installed.check_c_job("/job") == "2.28 without sem_clockwait"
    assert "libunwind8" in installed("memory", "c-run")
    doctor = subprocess.run([*inside, "doctor"], capture_output=True, text=True)
    assert "need libdw.so.1" in doctor.stdout
