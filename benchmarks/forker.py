"""`forker.py ADAPTER VARIANT SCRIPT...` prints each script's exit status."""

import importlib.util
import os
import runpy
import sys
from pathlib import Path


def import_backend(adapter: str, variant: str) -> None:
    spec = importlib.util.spec_from_file_location(
        "adapter", adapter, submodule_search_locations=[str(Path(adapter).parent)]
    )
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    functions = vars(module)
    if variant:
        functions["select"](variant)
    functions.get("warm_up", lambda: None)()


def run(script: str) -> None:
    """As the interpreter would, which leaves an error to the script's own hook."""
    try:
        runpy.run_path(script, run_name="__main__")
    except Exception as error:
        sys.excepthook(type(error), error, None)
    else:
        sys.exit(0)


def main() -> None:
    adapter, variant, *scripts = sys.argv[1:]
    statuses = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    if adapter:
        import_backend(adapter, variant)
    for script in scripts:
        if not (child := os.fork()):
            os.dup2(1, 2)
            sys.argv = [script]
            try:
                run(script)
            except SystemExit as end:
                os._exit(int(end.code or 0))
            finally:
                os._exit(2)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), file=statuses)


if __name__ == "__main__":
    main()
