"""Uses known amounts of CPU, disk, memory and loopback, and prints /proc's view before and after.

Then it waits for its standard input to end, so that a reading falls after the work.
"""

import json
import os
import socket
import sys
import threading
import time
from pathlib import Path

import steptrace

MIB = 1 << 20


def numbers(path):
    lines = Path(path).read_text().splitlines()
    pairs = (line.replace(":", " ").split() for line in lines)
    return {pair[0]: int(pair[1]) for pair in pairs if len(pair) > 1 and pair[1].isdigit()}


def look():
    stat = Path("/proc/self/stat").read_text().rsplit(")", 1)[1].split()
    return {
        "cpu": int(time.process_time() * 1e9),
        "cpu_user": int(stat[11]) * 10**9 // os.sysconf("SC_CLK_TCK"),
        "minor_faults": int(stat[7]),
        "resident": numbers("/proc/self/status")["VmRSS"] * 1024,
        "storage_written": numbers("/proc/self/io")["write_bytes"],
        "io_written": numbers("/proc/self/io")["wchar"],
    }


def send_over_loopback(size):
    server = socket.create_server(("127.0.0.1", 0))
    with server, socket.create_connection(server.getsockname()) as sender:
        thread = threading.Thread(target=sender.sendall, args=(bytes(size),))
        thread.start()
        with server.accept()[0] as receiver:
            while size:
                size -= len(receiver.recv(MIB))
        thread.join()


steptrace.step()
before = look()
while time.process_time() < before["cpu"] / 1e9 + 0.5:
    pass
with open(sys.argv[1], "wb", buffering=0) as file:
    file.write(bytes(24 * MIB))
    os.fsync(file.fileno())
send_over_loopback(32 * MIB)
held = b"x" * (96 * MIB)
steptrace.step()
print(json.dumps({"before": before, "after": look()}), flush=True)
sys.stdin.read()
os._exit(0)
