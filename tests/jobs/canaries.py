"""Puts private words wherever a job can, and dies. Each of them starts with "cnry".

The test copies this into a directory with such a name. Usage: canaries.py DATA_FILE [WORD...]
"""

import ctypes
import os
import sys
import threading
import time

import steptrace

HOST = "cnryhost"
PR_SET_NAME = 15


def load():
    with steptrace.range(f"read {sys.argv[1]}"), open(sys.argv[1], "rb") as data:
        data.read()


ctypes.CDLL(None).prctl(PR_SET_NAME, b"io-cnryuser")  # New threads inherit it.
kept = []
for step in range(1, 9):
    loader = threading.Thread(target=load)
    loader.start()
    loader.join()
    with steptrace.range("train/forward"):
        kept.append(bytearray(1 << 20))
        deadline = time.process_time() + 0.01
        while time.process_time() < deadline:
            pass
    steptrace.mark(f"saved by cnryuser on {HOST} for {os.environ['STEPTRACE_RUN_ID']}")
    steptrace.mark(f"experiment {sys.argv[3]} at 10.99.88.{step} in {os.getcwd()}")
    steptrace.mark("CNRYHOST.cnrylab.example.org s3://cnrybucket/x API_URL=cnryvariable")
    steptrace.mark(f"started as {' '.join(sys.argv)}")
    steptrace.step()
if os.environ["RANK"] == "1":
    raise OSError(f"no {sys.argv[1]} on {HOST}: ask cnrymail@cnrymail.example")  # raise
