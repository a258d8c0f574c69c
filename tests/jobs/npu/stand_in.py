"""tests/stand_ins/npu_framework, for Python. NPU_FRAMEWORK is its path."""

import ctypes
import os
from ctypes import c_char_p, c_uint32, c_uint64

library = ctypes.CDLL(os.environ["NPU_FRAMEWORK"])


def declare(name, result, *parameters, within=library):
    function = getattr(within, name)
    function.restype, function.argtypes = result, parameters
    return function


behave_as = declare("npu_behave_as", None, c_char_p)
reports_pool = declare("npu_reports_pool", ctypes.c_int)
allocate = declare("npu_allocate", c_uint64, c_uint32, c_uint64)
release = declare("npu_release", None, c_uint64)
driver_allocate = declare("npu_driver_allocate", c_uint64, c_uint32, c_uint32, c_uint64)
driver_release = declare("npu_driver_release", None, c_uint64)
report_block = declare("npu_report_block", None, c_uint32, c_uint64, c_uint64, c_uint64)
use_workspace = declare("npu_use_workspace", None, c_uint32, c_uint64, c_uint64)
run_atb = declare("npu_run_atb", None, c_uint32, c_uint64, c_uint64)
range_start = declare("npu_range_start", c_uint64, c_char_p)
range_end = declare("npu_range_end", None, c_uint64)
