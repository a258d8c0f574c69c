"""Calls every kind of function often enough for Python to specialise the calls."""

import functools
import importlib
import math
import threading
import time

import lazy_package
from early import helper

ROUNDS = 100


def decorate(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def plain(a, b=2):
    return a + b


def every_parameter(a, b=1, *rest, c, d=4, **more):
    return (lambda: (a, b, rest, c, d, more))()


@decorate
def decorated(x):
    return x


@decorate
def decorated_alike(x):
    return x


@functools.lru_cache(maxsize=None)  # noqa: UP033 (Python 3.7 has no functools.cache)
def cached(x):
    return x


def fails():
    raise ValueError("as planned")


def generator():
    yield 1


async def coroutine():
    return 1


class Base:
    def __init__(self, size):
        self.size = size

    def __getitem__(self, index):
        return index

    def inherited(self):
        return self.size

    @staticmethod
    def static(x):
        return x

    @classmethod
    def of_class(cls):
        return cls.__name__

    @property
    def double(self):
        return 2 * self.size


class Child(Base):
    def keyword_only(self, *, scale=3):
        return scale * super().inherited()


def one_round(i, late):
    base, child = Base(i), Child(i)
    try:
        fails()
    except ValueError as error:
        failure = str(error)
    return [
        plain(i),  # calls plain
        plain(i, b=3),
        *map(plain, [i]),
        every_parameter(i, 2, 3, c=5, e=6),
        decorated(i),
        decorated_alike(i),
        cached(i % 10),
        failure,
        list(generator()),
        base[i],
        base.inherited(),
        child.inherited(),
        child.keyword_only(),
        Base.static(i),
        Child.of_class(),
        base.double,
        helper(i),
        late.work(),
        math.gcd(i, 6),
        time.sleep(0),
        "a-b".partition("-"),
    ]


def main():
    late = importlib.import_module("late")
    print([one_round(i, late) for i in range(ROUNDS)])
    print("before the trainer")
    print(lazy_package.Trainer().train())
    threads = [threading.Thread(target=late.work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


main()
