"""The worker process: a warm parent that forks a child to serve, and another when that one dies.

Importing a backend takes seconds and a fork takes milliseconds. The parent must stay
single-threaded, or its children can hang on a lock that no thread of theirs holds.
"""

from __future__ import annotations

import argparse
import gc
import importlib.util
import mmap
import os
import resource
import signal
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NoReturn

from . import portable, protocol
from .kernels import Kernels
from .portable import describe_error
from .session import Session

OUT_OF_MEMORY = 113  # a child's exit status
# What parent and child share: the operation under way, and whether the requests have ended.
STEP, DONE = 0, 1


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("adapter")
    parser.add_argument("--variant")
    parser.add_argument("--first-on-path")
    parser.add_argument("--memory", type=int, required=True)
    parser.add_argument("--sampling", action="store_true")
    parser.add_argument("--kernels", metavar="DEVICE", help="serve these, and not matchers")
    parser.add_argument("--only", metavar="KERNEL")
    options = parser.parse_args()
    if not options.kernels:  # torch.compile would start CUDA, which no child could then use
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashes are expected, and dumps are large
    requests, replies = _claim_streams()
    gc.disable()  # importing torch makes a million objects, and hardly any garbage
    if options.first_on_path:
        sys.path.insert(0, options.first_on_path)
        sys.dont_write_bytecode = False  # that folder is our cache, and engines ship no .pyc files

    try:
        adapter = _import(options.adapter, options.variant)
        description = adapter.describe()
        if not options.kernels and hasattr(adapter, "warm_up"):
            adapter.warm_up()
    except Exception as error:
        _send(replies, {"protocol": protocol.VERSION, "failed": describe_error(error)})
        return
    state = memoryview(mmap.mmap(-1, 8)).cast("i")  # shared with each child
    hello = {"protocol": protocol.VERSION, "target": description}
    session: Session | Kernels
    if options.kernels:
        declared = description.get("kernels", {})
        chosen = {name: each for name, each in declared.items() if options.only in (None, name)}
        session = Kernels(adapter, chosen, options.kernels)
        hello.update(gpu=session.gpu, no_gpu=session.no_gpu)
    else:
        no_sampling = _warm_kernel(adapter) if options.sampling else "the kernel was not prepared"
        session = Session(adapter, no_sampling, lambda step: state.__setitem__(STEP, step))
        hello["no_sampling"] = no_sampling
    _send(replies, hello)

    gc.freeze()  # or each child would copy the pages of all it inherits, just to scan them
    gc.enable()
    while True:
        child = os.fork()
        if not child:
            if not hello.get("gpu"):  # CUDA maps far more than it uses
                portable.cap_memory(options.memory)
            _serve(session, requests, replies, state)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if state[DONE]:
            os._exit(0)
        _send(replies, {"died": _cause_of_death(status), "status": status, "step": state[STEP]})


def _claim_streams() -> tuple[BinaryIO, BinaryIO]:
    """Move the protocol off the standard streams, where the backend could disturb it."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _import(path: str, variant: str | None) -> ModuleType:
    siblings = [str(Path(path).parent)]  # which it may import as `.name`
    spec = importlib.util.spec_from_file_location(
        "conformance_adapter", path, submodule_search_locations=siblings
    )
    assert spec and spec.loader
    adapter = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(adapter)
    if variant:
        if not hasattr(adapter, "select"):
            raise ValueError("it has no variants")
        adapter.select(variant)
    return adapter


def _warm_kernel(adapter: ModuleType) -> str | None:
    """Let `torch.compile` do its work outside any deadline. Returns why sampling cannot run."""
    if not hasattr(adapter, "apply_mask"):
        return "its adapter has no apply_mask"
    try:
        for size in (300, 320):  # kernels specialise on whether the size fills its last word
            portable.sample(adapter.apply_mask, b"\xff" * 40, size, [0])
    except Exception as error:
        return f"its kernel cannot run on torch logits ({describe_error(error)})"
    return None


def _serve(
    session: Session | Kernels, requests: BinaryIO, replies: BinaryIO, state: Any
) -> NoReturn:
    # The alarm's default action ends the process, even in the middle of native code.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    status = 1
    try:
        while header := protocol.HEADER.fullmatch(requests.readline()):
            request = protocol.decode(header, requests.read)
            signal.setitimer(signal.ITIMER_REAL, request["seconds"])
            reply = _run(request["script"]) if request["do"] == "run" else session.handle(request)
            signal.setitimer(signal.ITIMER_REAL, 0)
            _send(replies, reply)
        state[DONE] = True
    except MemoryError:
        status = OUT_OF_MEMORY
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _run(script: dict[str, Any]) -> dict[str, Any]:
    """A finding's script, in a fork that has imported the backend already. Gives its status."""
    if not (child := os.fork()):
        signal.setitimer(signal.ITIMER_REAL, script["seconds"])
        sys.argv = ["script", *script["arguments"]]
        try:
            exec(script["source"], {"__name__": "__main__"})
        except BaseException as error:
            os._exit(1 if type(error) is AssertionError else 2)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {"answers": [status]}


def _cause_of_death(status: int) -> str:
    return {-signal.SIGALRM: "hang", OUT_OF_MEMORY: "memory"}.get(status, "crash")


def _send(replies: BinaryIO, message: dict[str, Any]) -> None:
    try:
        frame = protocol.encode(message)
    except TypeError as error:
        frame = protocol.encode({"failed": describe_error(error)})
    replies.write(frame)
    replies.flush()
