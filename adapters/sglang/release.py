"""Loads a release without the packages that only a GPU or an image needs."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import json
import os
import sys
from functools import cache
from typing import Any
from unittest import mock

import transformers

# What the code that runs here imports. The wheel's own requirements would bring CUDA.
ENVIRONMENT = {
    "requires": [
        "transformers==5.19.0",
        "xgrammar==0.2.9",
        "llguidance>=1.7.6,<2",
        "openai==2.8.0",
        "aiohttp einops fastapi gguf ipython loguru meteorjson msgspec partial-json-parser pillow",
        "psutil pybase64 pyzmq requests sentencepiece",
        "blake3 dill orjson prometheus-client python-multipart setproctitle uvicorn uvloop",
        "xxhash zstandard",
    ],
    "alone": ["compressed-tensors==0.18.0"],
}

CHOSEN = {"backend": "xgrammar"}


def select(variant: str) -> None:
    if variant not in ("xgrammar", "llguidance"):
        raise ValueError("its variants are xgrammar and llguidance")
    CHOSEN["backend"] = variant


class StandIns(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """For packages that SGLang imports on the way, if they are not installed."""

    def find_spec(self, name: str, *_: Any) -> Any:
        wanted = name.partition(".")[0] in ("torchvision", "sgl_kernel")
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if wanted else None

    def create_module(self, spec: Any) -> Any:
        return mock.MagicMock(__name__=spec.name, __path__=[], __spec__=spec)

    def exec_module(self, module: Any) -> None: ...


@cache
def stand_in() -> None:
    os.environ.update(SGLANG_USE_CPU_ENGINE="1", SGLANG_HOST_IP="127.0.0.1", DO_NOT_TRACK="1")
    transformers.utils.is_torchvision_available()  # which it then remembers
    sys.meta_path.append(StandIns())
    # This needs torchvision as it loads, and is only for images.
    sys.modules["sglang.srt.multimodal.exact_gpu_image_preprocess"] = mock.MagicMock()


def sglang(module: str) -> Any:
    stand_in()
    return importlib.import_module(f"sglang.{module}")


def cache_key(kind: str, text: str) -> tuple[str, str]:
    if kind == "choice":
        raise NotImplementedError("its API has no choice")
    if kind == "legacy_tags":
        text = json.dumps({"type": "structural_tag", **json.loads(text)})
    name = {"json_schema": "json", "regex": "regex", "ebnf": "ebnf", "lark": "ebnf"}
    return name.get(kind, "structural_tag"), text
