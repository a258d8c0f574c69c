"""As much of torch_npu's Python layer as the probe touches. NPU_RELEASE says which."""

import os
from types import SimpleNamespace

import stand_in

stand_in.behave_as(os.environ["NPU_RELEASE"].encode())
npu = SimpleNamespace(mstx=SimpleNamespace(range_end=stand_in.range_end))
