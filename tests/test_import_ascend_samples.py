"""Real files of msprof and torch_npu. The vendor's own statistics tables are the right answers."""

import csv
import json
from decimal import Decimal

import pytest

from support.samples import sample


def table(directory, pattern):
    (path,) = directory.rglob(pattern)
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def ns(text):
    return int(Decimal(text) * 1000)


def by_name(ops, rank, side):
    rows = [r for r in ops["ops"] if (r["rank"], r["side"]) == (rank, side)]
    return {row["name"]: row for row in rows}


def check_statistics(ops, rank, directory, within_ns):
    kernels, expected = by_name(ops, rank, "device"), table(directory, "op_statistic*")
    whole = sum(row["total_ns"] for row in kernels.values())
    assert list(kernels) == [row["OP Type"] for row in expected]
    for row in expected:
        ours = kernels[row["OP Type"]]
        assert ours["count"] == int(row["Count"])
        assert [ours[key] for key in ("total_ns", "min_ns", "max_ns")] == pytest.approx(
            [ns(row[f"{key} Time(us)"]) for key in ("Total", "Min", "Max")], abs=within_ns, rel=0
        )
        assert 100 * ours["total_ns"] / whole == pytest.approx(float(row["Ratio(%)"]), abs=0.001)
    calls, expected = by_name(ops, rank, "api"), table(directory, "api_statistic*")
    assert len(calls) == len(expected)
    for row in expected:
        ours = calls[row["API Name"]]
        assert [ours[key] for key in ("count", "total_ns", "min_ns", "max_ns")] == [
            int(row["Count"]),
            *(ns(row[key]) for key in ("Time(us)", "Min(us)", "Max(us)")),
        ]
        variance = (ours["deviation_ns"] / 1000) ** 2
        assert variance == pytest.approx(float(row["Variance"]), rel=0.002, abs=0.002)
    return len(kernels), len(calls)


def test_matmul_gives_msprofs_statistics(steptrace):
    directory = sample("msprof/matmul")
    ops = steptrace.json("ops", directory)
    assert check_statistics(ops, 0, directory, within_ns=0) == (3, 22)
    kernels = by_name(ops, 0, "device").values()
    assert (sum(r["count"] for r in kernels), sum(r["total_ns"] for r in kernels)) == (9, 40_604)


@pytest.mark.parametrize("part", ["", "*/msprof_*.json", "*/task_time_*.csv"])
def test_matmul_gives_the_overlap_analysis(steptrace, part):
    directory = sample("msprof/matmul")
    report = steptrace.json("report", next(directory.glob(part)) if part else directory)
    (time,) = report["ranks"][0]["device_time"]
    assert (time["device"], time["compute_ns"], time["free_ns"]) == ("npu:0", 40_604, 352_648_624)


def test_matmul_exports_every_task_at_its_exact_time(steptrace, tmp_path):
    steptrace("export", sample("msprof/matmul"), "--format", "chrome", "-o", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text(), parse_float=Decimal)["traceEvents"]
    tasks = table(sample("msprof/matmul"), "task_time*")
    names = [t["kernel_type"] if t["kernel_name"] == "N/A" else t["kernel_name"] for t in tasks]
    ours = sorted((e for e in events if e.get("name") in names), key=lambda e: e["ts"])
    assert [e["name"] for e in ours] == names
    assert len(names) == 14
    assert ours[4]["ts"] - ours[3]["ts"] - ours[3]["dur"] == Decimal("1797.216")


def test_two_ranks_give_torch_npus_statistics(steptrace):
    directory = sample("torch_npu/two-ranks")
    ops = steptrace.json("ops", directory)
    assert ops["detailed_steps"] == [50]
    for rank, longest_ns in [(0, 79_089_520), (1, 73_475_168)]:
        own = directory / f"rank{rank}_ascend_pt"
        assert check_statistics(ops, rank, own, within_ns=10) == (33, 57)
        call, task = (
            row for row in ops["collective_calls"] + ops["collectives"] if row["rank"] == rank
        )
        assert (call["name"], call["count"], call["members"]) == ("all_reduce", 4, "0-1")
        assert task["max_ns"] == pytest.approx(longest_ns, abs=1, rel=0)
        assert sum(r["count"] for r in by_name(ops, rank, "device").values()) + task["count"] == 191


def test_two_ranks_give_the_overlap_analysis(steptrace):
    directory = sample("torch_npu/two-ranks")
    report = steptrace.json("report", directory)
    assert [(r["rank"], r["device"], r["steps"]) for r in report["ranks"]] == [
        (0, "npu:0", 1),
        (1, "npu:1", 1),
    ]
    assert report["findings"] == []
    columns = {
        "compute_ns": "Computing",
        "communication_ns": "Communication",
        "exposed_communication_ns": "Communication(Not Overlapped)",
        "gaps_ns": "Free",
    }
    for rank in report["ranks"]:
        (expected,) = table(directory / f"rank{rank['rank']}_ascend_pt", "step_trace_time.csv")
        assert [rank["device_time"][0][key] for key in columns] == pytest.approx(
            [ns(expected[column]) for column in columns.values()], abs=30, rel=0
        )


def test_two_ranks_have_their_pools_own_totals(steptrace):
    directory = sample("torch_npu/two-ranks")
    pools = {(p["rank"], p["pool"]): p for p in steptrace.json("memory", directory)["pools"]}
    for rank in (0, 1):
        records = table(directory / f"rank{rank}_ascend_pt", "memory_record.csv")
        for component, pool in [("PTA", "tensor"), ("GE", "workspace")]:
            own = [r for r in records if r["Component"] == component]
            totals = [Decimal(r["Total Allocated(MB)"]) * 2**20 for r in own]
            ours = pools[rank, pool]
            assert (ours["peak_bytes"], ours["live_bytes"]) == (max(totals), totals[-1])


def test_two_ranks_name_the_operators_that_hold_memory(steptrace):
    text = steptrace("memory", sample("torch_npu/two-ranks/rank0_ascend_pt")).stdout
    assert "aten::_foreach_add" in text
    assert "(allocated before the recording)" in text


def test_two_ranks_compare(steptrace):
    ranks = [sample(f"torch_npu/two-ranks/rank{rank}_ascend_pt") for rank in (0, 1)]
    allocated = [
        sum(
            Decimal(row["Size(KB)"]) * 1024
            for row in table(rank, "operator_memory.csv")
            if not row["Name"].startswith("cann::")
        )
        for rank in ranks
    ]
    result = steptrace.json("compare", *ranks)
    assert result["allocated_bytes_diff"] == allocated[1] - allocated[0]
    assert "aten::convolution" in json.dumps(result["rows"])
