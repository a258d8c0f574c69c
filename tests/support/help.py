"""The program's help, as the tests of the help and of the manual read it."""

import functools
import re
import subprocess


@functools.cache
def help_of(steptrace, *command):
    return subprocess.check_output([steptrace.binary, "help", *command], text=True)


def section(text, title):
    found = re.search(rf"^{title}:\n((?:  .*\n)+)", text, re.M)
    return [line.strip() for line in found[1].splitlines()] if found else []


def actions_of(text):
    return [row.split()[0] for row in section(text, "Actions")]


def options_of(text):
    """Each long name, and what the help calls its value."""
    rows = "\n".join(section(text, "Options"))
    return dict(re.findall(r"^(?:-\w, )?(--[\w-]+) ?(\S*)", rows, re.M))


def pages(steptrace):
    """The help of each command, and of each action that has its own."""
    found = {}
    for name in re.findall(r"^  ([a-z]+)  +[A-Z]", help_of(steptrace), re.M):
        found[name] = help_of(steptrace, name)
        for action in actions_of(found[name]):
            if help_of(steptrace, name, action) != found[name]:
                found[f"{name} {action}"] = help_of(steptrace, name, action)
    return found
