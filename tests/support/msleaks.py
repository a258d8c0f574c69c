"""Writes and reads msLeaks's files."""

import contextlib
import csv
import re

HEADER = ["ID", "Event", "Event Type", "Name", "Timestamp(ns)", "Process Id", "Thread Id"]
HEADER += ["Device Id", "Ptr", "Attr", "Call Stack(Python)", "Call Stack(C)"]


class Dump:
    """Rows of the newest generation, a microsecond apart."""

    def __init__(self, pid=7, device=0, now=1_764_753_365_000_000_000):
        self.rows, self.pid, self.device, self.now = [], pid, device, now
        self.sizes, self.ranges, self.used = {}, 0, 0

    def add(self, event, kind, name="N/A", address=None, python="", native="", **attributes):
        self.now += 1000
        pointer = "N/A" if address is None else f"0x{address:016x}"
        listed = ",".join(f"{key}:{value}" for key, value in attributes.items())
        ids = [self.pid, self.pid, self.device]
        start = [len(self.rows), event, kind, name, self.now, *ids, pointer]
        self.rows.append([*start, listed and f"{{{listed}}}", python, native])

    def _block(self, event, address, change, **more):
        self.used += change
        levels = {"size": abs(change), "total": 1 << 30, "used": self.used}
        self.add(event, "PTA", address=address, allocation_id=address, **levels, **more)

    def malloc(self, size, **more):
        address = (len(self.sizes) + 1) << 24
        self.sizes[address] = size
        self._block("MALLOC", address, size, **more)
        return address

    def free(self, address):
        self._block("FREE", address, -self.sizes[address])

    def access(self, address, offset=0):
        self.add("ACCESS", "READ", "op", address + offset, allocation_id=address, shape="[2,3]")

    def kernel(self, name, **attributes):
        self.add("KERNEL_LAUNCH", "KERNEL_LAUNCH", name, **attributes)

    @contextlib.contextmanager
    def op(self, name, family="ATEN"):
        self.add("OP_LAUNCH", f"{family}_START", name)
        yield
        self.add("OP_LAUNCH", f"{family}_END", name)

    @contextlib.contextmanager
    def range(self, name="step start"):
        self.ranges = number = self.ranges + 1
        self.add("MSTX", "Range_start", name)
        yield
        self.add("MSTX", "Range_end", f"Range end from id {number}")

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([HEADER, *self.rows])
        return path


def read_dump(path):
    """The rows, each with its attributes as keys too."""
    with path.open(newline="") as file:
        rows = csv.DictReader(file)
        assert rows.fieldnames == HEADER
        pair = re.compile(r"(\w+):(.*?)(?=,\w+:|\}$)")
        return [row | dict(pair.findall(row["Attr"])) for row in rows]


def compare(steptrace, folder, a, b, *options, comma=","):
    """The rows under the header."""
    result = steptrace("msleaks", "--compare", f"--input={a}{comma}{b}", *options, cwd=folder)
    name = result.stdout.split("Comparison: ")[1].strip()
    assert re.fullmatch(r"leaksDumpResults/compare/memory_compare_\d{14}\.csv", name)
    first, second, *rows = (folder / name).read_text().splitlines()
    assert first == ",,,Base,Compare"
    assert second == (
        "Event,Name,Device Id,Allocated Memory(byte),Allocated Memory(byte),Diff Memory(byte)"
    )
    return list(csv.reader(rows))
