"""A stand-in for a PyTorch that steptrace does not know. Its tensors are no tensors."""

import ctypes
import os
from types import SimpleNamespace

ctypes.PyDLL(os.environ["FOREIGN_LIBTORCH"]).start()

from . import version  # noqa: E402, F401

float32 = int16 = bool = None
_C = SimpleNamespace(
    _VariableFunctions=SimpleNamespace(empty=lambda *args, **options: SimpleNamespace(_cdata=8))
)
