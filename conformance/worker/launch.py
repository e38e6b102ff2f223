"""`python launch.py ADAPTER.py ...` starts a worker where nothing of ours is installed."""

import importlib
import sys
import types

if __name__ == "__main__":
    # Taken off the path, this folder cannot shadow a module that the backend imports.
    package = types.ModuleType("conformance_worker")
    package.__path__ = [sys.path.pop(0)]
    sys.modules[package.__name__] = package
    importlib.import_module("conformance_worker.server").main()
