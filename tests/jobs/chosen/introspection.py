"""Prints all that a job can learn of its functions, which tracing must not change."""

import contextlib
import cProfile
import dis
import inspect
import marshal
import math
import pickle
import pstats
import sys
import traceback
import types
import warnings

KNOWN = {math.gcd}


def subject(a, b=2, *rest, c=3, **more):
    """Its documentation."""
    try:
        return 1 / a, [frame.name for frame in traceback.extract_stack()], sorted(locals())
    finally:
        warnings.warn("from the caller", stacklevel=2)


def recurse(n):
    return n and 1 + recurse(n - 1)


def deepest():
    low, high = 1, 5000
    while low < high:
        middle = (low + high + 1) // 2
        try:
            recurse(middle)
            low = middle
        except RecursionError:
            high = middle - 1
    return low


def attempt(*args, **kwargs):
    try:
        return subject(*args, **kwargs)
    except Exception:
        return traceback.format_exc()


def events_seen(install):
    events = []

    def note(frame, event, _):
        events.append((event, frame.f_code.co_name, frame.f_lineno))
        return note

    install(note)
    for a in (1, 0):
        with contextlib.suppress(ZeroDivisionError):
            subject(a)
    install(None)
    return events


with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    print(attempt(1), attempt(0), attempt(), attempt(1, a=1), sep="\n")
    print([(warning.filename, warning.lineno) for warning in caught])
    print(events_seen(sys.settrace), events_seen(sys.setprofile))
    profile = cProfile.Profile()
    profile.runcall(attempt, 1)
    print([row[:2] for key, row in pstats.Stats(profile).stats.items() if key[2] == "subject"])
    copy = types.FunctionType(marshal.loads(marshal.dumps(subject.__code__)), globals())
    print(copy(1, 2, c=3))

print(type(subject), subject.__doc__, vars(subject), inspect.signature(subject))
print(inspect.getsource(subject), [type(constant) for constant in subject.__code__.co_consts])
print([instruction.opname for instruction in dis.get_instructions(subject)])
print(pickle.dumps(subject), pickle.loads(pickle.dumps(subject)) is subject)
print(pickle.loads(pickle.dumps(math.gcd)) is math.gcd, math.gcd in KNOWN)
print(type(globals()) is dict, list(globals()), sys.path, len(sys.meta_path), sorted(sys.modules))
print(deepest())
if sys.version_info[:2] >= (3, 11):  # from here, Python's own calls take no C stack
    sys.setrecursionlimit(200_000)
    print(recurse(150_000))
