"""Optional marks for steptrace. Without a loaded tracer, and in compiled code, they do nothing.

for batch in loader:
    with steptrace.range("augment"):
        ...
    steptrace.step()
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import inspect
import sys
from typing import Any, Callable, TypeVar, cast

# Without `range`, so that `import *` leaves the built-in alone.
__all__ = ["mark", "step"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Api(ctypes.Structure):
    """`struct steptrace_api`. The calls keep the GIL: giving it up would cost more than they do."""

    _fields_ = (
        ("step", ctypes.PYFUNCTYPE(None)),
        ("range_begin", ctypes.PYFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p)),
        ("range_end", ctypes.PYFUNCTYPE(None, ctypes.c_uint64)),
        ("mark", ctypes.PYFUNCTYPE(None, ctypes.c_char_p)),
    )


def _find_api() -> _Api | None:
    if sys.platform != "linux":
        return None
    try:
        return _Api.in_dll(ctypes.CDLL(None), "steptrace_api_v1")
    except (OSError, ValueError):
        return None


_api = _find_api()


def _compiling() -> bool:
    """Whether Dynamo is tracing the caller.

    Dynamo does not trace a function marked as below: it calls it and keeps the result. Any caller
    outside this module is therefore Dynamo. Unlike torch's own `is_compiling`, this needs no
    lookup of torch, which may be imported later, and is the same in every version.
    """
    return sys._getframe(1).f_globals is not globals()


# All that torch.compiler.assume_constant_result does.
_compiling._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _encode(name: str | bytes) -> bytes:
    return name if isinstance(name, bytes) else str(name).encode("utf-8", "backslashreplace")


class _Range:
    def __init__(self, name: str | bytes) -> None:
        self._name = name
        self._open: list[int] = []

    def __enter__(self) -> None:
        if not _compiling() and _api is not None:
            self._open.append(_api.range_begin(_encode(self._name)))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if not _compiling() and _api is not None and self._open:
            _api.range_end(self._open.pop())

    def __call__(self, function: _Function) -> _Function:
        name = self._name

        # Each call makes a range of its own, so that threads and tasks do not share one.
        def call(*args: Any, **kwargs: Any) -> Any:
            with range(name):
                return function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with range(name):
                return await function(*args, **kwargs)

        wrapper = call_async if inspect.iscoroutinefunction(function) else call
        return cast(_Function, functools.wraps(function)(wrapper))


def step() -> None:
    """End the current step. Call it at the end of each iteration."""
    if not _compiling() and _api is not None:
        _api.step()


def range(name: str | bytes) -> _Range:
    """Time a block (`with range(name):`) or each call of a function (`@range(name)`).

    In compiled code, call it in the `with` line: older Dynamos cannot enter an object made earlier.
    """
    if _compiling():
        # Dynamo can resume inside this after a graph break of the job's own. Inside a context
        # manager it does not know, it would give up on the whole function.
        return contextlib.nullcontext()  # type: ignore[return-value]
    return _Range(name)


def mark(name: str | bytes) -> None:
    """Record an instant."""
    if not _compiling() and _api is not None:
        _api.mark(_encode(name))
