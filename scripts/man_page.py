"""Prints the man page, made from the program's own help. `make man` stores it.

Usage: man_page.py PROGRAM
"""

from __future__ import annotations

import re
import subprocess
import sys

ENDING = """\
.SH EXIT STATUS
.TP
0
Done.
.TP
1
Failed.
One line on standard error names the cause.
.TP
2
Wrong usage.
.TP
3
There is a finding, and \\fB\\-\\-fail\\-on\\-findings\\fR was given.
.PP
A command that starts a job, such as \\fBrun\\fR, exits as the job did.
.SH ENVIRONMENT
.TP
.B STEPTRACE_*
The options of \\fBrun\\fR, as described there.
.TP
.B TMPDIR
Where readers keep their temporary files.
.TP
.B NO_COLOR
Turns colour off.
.SH SEE ALSO
The manual, in the folder \\fIdocs\\fR of the source, has guides,
the JSON fields and the file format.
Its index is \\fIdocs/README.md\\fR.
"""


def escaped(text: str) -> str:
    """So that a command can be copied from the page."""
    special = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "~": r"\(ti", '"': r"\(dq"}
    text = "".join(special.get(character, character) for character in text)
    return r"\&" + text if text.startswith(".") else text


class Help:
    """A usage line, a paragraph, and sections of a title and rows."""

    def __init__(self, program: str, *command: str) -> None:
        text = subprocess.check_output([program, "help", *command], text=True)
        usage, about, *sections = text.split("\n\n")
        self.usage = usage[len("Usage: ") :]
        self.about = about.splitlines()
        self.sections = {}
        for section in sections:
            title, *rows = section.splitlines()
            self.sections[title.rstrip(":")] = [row.strip() for row in rows]

    def names(self, title: str) -> list[str]:
        return [row.split()[0] for row in self.sections.get(title, [])]


def rows(lines: list[str]) -> list[str]:
    out = []
    for line in lines:
        name, text = re.split(r"  +", line, maxsplit=1)
        out += [".TP", rf"\fB{escaped(name)}\fR", escaped(text)]
    return out


def examples(lines: list[str]) -> list[str]:
    return [".PP", ".RS 4", ".nf", *map(escaped, lines), ".fi", ".RE"]


def describe(name: str, page: Help, shared_options: list[str]) -> list[str]:
    out = [f".SS {name}", rf"\fB{escaped(page.usage)}\fR", ".PP", *map(escaped, page.about)]
    for title, lines in page.sections.items():
        if title == "Examples":
            out += [".PP", "Examples:", *examples(lines)]
        elif lines != shared_options:
            out += rows(lines)
    return out


def man_page(program: str) -> list[str]:
    version = subprocess.check_output([program, "--version"], text=True).strip()
    overview = Help(program)
    groups = [title for title in overview.sections if title != "Examples"]
    out = [
        r".\" Made by scripts/man_page.py from the program's help: run `make man`.",
        f'.TH STEPTRACE 1 "" "{version}" "User Commands"',
        *[".nh", ".ad l", ".SH NAME"],
        r"steptrace \- a flight recorder for AI training and inference jobs",
        *[".SH SYNOPSIS", rf"\fB{escaped(overview.usage)}\fR"],
        *[".SH DESCRIPTION", *map(escaped, overview.about)],
        *examples(overview.sections["Examples"]),
    ]
    for group in groups:
        out.append(f".SH {group.upper()}")
        for name in overview.names(group):
            page = Help(program, name)
            out += describe(name, page, [])
            for action in page.names("Actions"):
                own = Help(program, name, action)
                if own.usage != page.usage:
                    said = Help(program, "run").sections["Options"]
                    out += describe(f"{name} {action}", own, said)
    return out + ENDING.splitlines()


if __name__ == "__main__":
    print(*man_page(sys.argv[1]), sep="\n")
