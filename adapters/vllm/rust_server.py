"""The adapter of the target `vllm-rs`: the wheel's own `vllm-rs serve`."""

from __future__ import annotations

from typing import Any

from .release import select
from .server import describe_server, serve_on, server_for


def describe() -> dict[str, Any]:
    return describe_server("the Rust frontend", ["http", "grpc"])


def start(scenario: dict[str, Any]) -> Any:
    return server_for(is_rust=True, scenario=scenario)


def serve(scenario: dict[str, Any], model: Any) -> list[dict[str, Any]]:
    return serve_on(start(scenario), scenario, model)
