"""The probe of Ascend's kernels on aarch64, against the stand-ins."""
# ruff: noqa: F401 (pytest collects the imported tests)

from test_ascend import (
    test_a_real_run_gives_canns_own_tables,
    test_each_generation_gives_what_it_has,
)
