"""The adapter of the target `vllm-serve`: the wheel's own `vllm serve`."""

from __future__ import annotations

from typing import Any

from .release import select
from .server import describe_server, serve_on, server_for


def describe() -> dict[str, Any]:
    return describe_server("the Python frontend", ["http"])


def start(scenario: dict[str, Any]) -> Any:
    return server_for(is_rust=False, scenario=scenario)


def serve(scenario: dict[str, Any], model: Any) -> list[dict[str, Any]]:
    return serve_on(start(scenario), scenario, model)
