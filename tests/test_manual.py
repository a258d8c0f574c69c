"""The manual's links lead somewhere, and it has the options that the program has."""

import re

from support.help import options_of, pages
from support.manual import BLOCK, DOCS, PAGES, ROOT, sections

# The peers' options are on their own pages.
PEERS = ["msprof", "msleaks", "systrace"]
READERS = ["report", "ops", "host", "memory", "compare", "export", "sql"]


def links_in(page):
    found = re.findall(r'\]\(([^)\s]+)\)|src="([^"]+)"', BLOCK.sub("", page.read_text()))
    for link in [link or image for link, image in found if "://" not in link + image]:
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_and_anchor_resolves():
    anchors = {page: sections(page) for page in PAGES}
    links = [(page, *link) for page in PAGES for link in links_in(page)]
    assert len(links) > 300
    assert not [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors[target])
    ]


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert {target for target, _ in links_in(index)} == set(DOCS.rglob("*.md")) - {index}


def test_the_pages_that_the_sources_name_exist():
    folders = ["src", "include", "python", "tests", "bench", "scripts", "share", "examples"]
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file()]
    named = {
        name.decode()
        for path in [*files, ROOT / "Makefile", ROOT / "CMakeLists.txt", *PAGES]
        if path.suffix != ".pyc"
        for name in re.findall(rb"docs/[\w/-]+\.md", path.read_bytes())
    }
    assert len(named) > 10
    assert not [name for name in named if not (ROOT / name).exists()]


def test_every_option_is_in_the_reference(steptrace):
    reference = sections(DOCS / "commands.md")
    for name, text in pages(steptrace).items():
        command = name.split()[0]
        said = reference[command] + reference["reading-a-run"] * (command in READERS)
        if command in PEERS:
            said = (DOCS / "peers" / f"{command}.md").read_text()
            said += reference["run"] * (name == "systrace run")
        assert set(options_of(text)) - set(re.findall(r"--[\w-]+", said)) == set(), name


def test_every_option_of_run_has_the_variable_of_its_name(steptrace):
    options = set(options_of(pages(steptrace)["run"])) - {"--pid"}
    variables = {"STEPTRACE" + option[1:].upper().replace("-", "_") for option in options}
    documented = re.findall(r"`(STEPTRACE_\w+)`", sections(DOCS / "commands.md")["run"])
    assert variables <= set(documented)
    program = steptrace.binary.read_bytes()
    assert not [name for name in documented if name.encode() + b"\0" not in program]


def test_the_commands_in_the_manual_have_only_options_that_exist(steptrace):
    helps = pages(steptrace)
    names = "|".join(sorted(helps, key=len, reverse=True))
    # Up to the job's own command, a comment or the end of the code.
    command = re.compile(rf"\bsteptrace ({names})\b(.*?)(?= -- | torchrun | #|`| \| |$)", re.M)
    found = [(page, *match) for page in PAGES for match in command.findall(page.read_text())]
    assert len(found) > 150
    for page, name, words in found:
        unknown = set(re.findall(r" (--[\w-]+)", words)) - {*options_of(helps[name]), "--help"}
        assert not unknown, f"{page.name}: steptrace {name}{words}"
