"""Work for the CPU sampler, on any Python. The argument names a function below."""

import hashlib
import os
import sys
import threading
import time
import traceback
import zlib

cpu = time.thread_time


def burn(seconds):
    until = cpu() + seconds
    while cpu() < until:
        sum(range(20000))  # burning


def major_part():
    burn(0.075)


def minor_part():
    burn(0.025)


def shares():
    for _ in range(15):
        major_part()
        minor_part()
        time.sleep(0.03)  # sleeping


def libraries():
    data = os.urandom(1 << 17)
    until = cpu() + 1.5
    while cpu() < until:
        zlib.compress(data)  # compressing
        hashlib.sha512(data * 8)  # hashing


def system_calls():
    room = bytearray(1 << 20)
    with open("/dev/urandom", "rb", buffering=0) as source:
        for _ in range(15):
            until = cpu() + 0.05
            while cpu() < until:
                source.readinto(room)  # reading
            burn(0.05)


def crowd():
    done = threading.Event()
    for _ in range(400):
        threading.Thread(target=done.wait).start()
    late = threading.Thread(target=burn, args=(1.5,))
    late.start()
    late.join()
    done.set()


def tiny_calls():
    def first():
        return 1

    def second():
        return 2

    until = cpu() + 0.5
    while cpu() < until:
        for _ in range(1000):
            first()  # calls first
            second()  # calls second


def report_and_burn():
    frames = traceback.extract_stack()[:-1]
    print(";".join(f"{f.name} ({f.filename}:{f.lineno})" for f in frames), flush=True)
    burn(0.04)


def fresh_code():
    """Each code object is freed before the next is made, which then takes its address."""
    for n in range(1, 13):
        source = "\n" * n + (
            "class Thing:\n"
            " def __init__(self, n):" + "\n" * 300 + "  n and report_and_burn()\n"
            "def \u6b65(): yield [\n Thing(k)\n for k in [0] * 99 + [1]]\n"
            "next(\u6b65())"
        )
        scope = {"report_and_burn": report_and_burn}
        exec(compile(source, f"/caf\xe9/{n}.py", "exec"), scope)
        scope.clear()


def everywhere():
    fresh_code()
    thread = threading.Thread(target=fresh_code)
    thread.start()
    thread.join()


globals()[sys.argv[1]]()
