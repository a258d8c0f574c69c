"""Like transformers, it imports a submodule only when a name is asked for."""

import importlib
import sys
import types


class Lazy(types.ModuleType):
    def __getattr__(self, name):
        if name != "Trainer":
            raise AttributeError(name)
        print("importing the trainer")
        return importlib.import_module("lazy_package.trainer").Trainer


sys.modules[__name__].__class__ = Lazy
