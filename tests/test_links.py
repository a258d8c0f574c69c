"""The links under the peers' names."""

import subprocess

from support.msprof import profs
from support.runs import the_one_line


def test_links_answer_to_the_peers_names_and_replace_nothing(steptrace, tmp_path):
    ours, vendors = tmp_path / "ours", tmp_path / "vendors"
    vendors.mkdir()
    (vendors / "msprof").write_text("#!/bin/sh\n")
    (vendors / "msprof").chmod(0o755)
    assert steptrace("links", ours, env={"PATH": ours}).stderr == ""
    help_text = subprocess.check_output([ours / "msprof", "--help"], text=True)
    assert help_text == steptrace("msprof", "--help").stdout
    subprocess.run(
        [ours / "msprof", f"--output={tmp_path}", "true"], check=True, env=steptrace.env()
    )
    assert len(profs(tmp_path)) == 1
    for path, verb in (f"{ours}:{vendors}", "shadows"), (f"{vendors}:{ours}", "would shadow"):
        warning = steptrace("links", ours, "msprof", env={"PATH": path}).stderr
        assert f"{ours}/msprof {verb} {vendors}/msprof" in warning
    result = steptrace("links", vendors, "msprof", check=False)
    assert "left as it is" in the_one_line(result, 1)
    assert (vendors / "msprof").read_text() == "#!/bin/sh\n"
    assert "'perf' is none" in the_one_line(steptrace("links", ours, "perf", check=False), 2)
