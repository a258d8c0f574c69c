"""scikit-build-core, naming the package of a missing CMake or make.

pip fetches both by itself, but not with --no-build-isolation, which hosts without a network use.
"""

from __future__ import annotations

import functools
import sys
from typing import Any

from scikit_build_core import build, errors


def _missing(name: str, package: str) -> str:
    return f"Missing: {name}\n  apt install {package}\n  dnf install {package}"


def __getattr__(name: str) -> Any:
    hook = getattr(build, name)
    if not callable(hook):
        return hook

    @functools.wraps(hook)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return hook(*args, **kwargs)
        except errors.CMakeNotFoundError:
            sys.exit(_missing("CMake 3.16 or later", "cmake"))
        except errors.NinjaNotFoundError:
            sys.exit(_missing("make", "make"))

    return call
