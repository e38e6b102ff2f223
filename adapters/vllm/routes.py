"""The Python frontend's routes, in process and with no socket."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import cache
from typing import Any

from .release import structured_outputs, vllm


class RefusalError(Exception):
    """An HTTP error from a route."""


class InterceptedError(ValueError):
    """Ends a route once it has handed over its request."""


class Intercept:
    """Stands where the frontend expects `AsyncLLM`, and keeps what it is asked to generate."""

    errored, is_running = False, True

    def __init__(self, engine: Any) -> None:
        self.engine, self.asked = engine, list[Any]()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)

    def check_admission(self, *_: Any, **__: Any) -> None: ...

    async def is_tracing_enabled(self) -> bool:
        return False

    async def generate(self, prompt: Any, params: Any, request_id: str, **hints: Any) -> Any:
        self.asked.append((prompt, params, hints))
        raise InterceptedError
        yield


@cache
def frontend() -> Any:
    """The routes, which take long to build and keep all they know in the app's state."""

    def part(name: str, *modules: str) -> Any:
        return vllm(*(f"entrypoints.{module}.{name}" for module in modules))

    older, parser = "openai.api_server", vllm("utils.argparse_utils.FlexibleArgumentParser")()
    places = (f"{package}.cli_args" for package in ("common", "launchers", "openai"))
    args = part("make_arg_parser", *places)(parser).parse_args([])
    args.enable_scale_out = True
    app = part("build_app", "launchers.app", older)(args, ("generate",))
    return app, args, part("init_app_state", "launchers.api_server.app_state", older)


def start_frontend(client: Intercept, tool_parser: str | None = None) -> Any:
    (app, args, init_state), config = frontend(), client.engine.vllm_config
    args.model = config.model_config.model
    args.structured_outputs_config = config.structured_outputs_config
    args.tool_call_parser, args.enable_auto_tool_choice = tool_parser, bool(tool_parser)
    try:
        asyncio.run(init_state(client, app.state, args, ("generate",)))
    except Exception as error:  # which is no answer to a request, and must not count as a refusal
        raise TypeError(f"the frontend does not start on the scripted model: {error}") from error
    return app


def through_frontend(engine: Any, request: dict[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """What the routes hand to the engine: directly, or by way of render, JSON and generate."""
    from starlette.testclient import TestClient

    client = TestClient(start_frontend(intercept := Intercept(engine)))
    path, body = "/v1/responses", {"input": request["prompt"]}
    body["max_output_tokens"] = request["max_tokens"]
    if request["route"] == "chat":
        path, body = "/v1/chat/completions", {"max_tokens": request["max_tokens"]}
        body["messages"] = [{"role": "user", "content": request["prompt"]}]
        body["include_reasoning"] = not request["reasoning_ended"]
    body |= {"structured_outputs": structured_outputs(*request["constraint"]), "temperature": 0}
    with suppress(InterceptedError):
        response = client.post(path + "/render" * request["rendered"], json=body)
        if response.status_code in (404, 405):
            raise NotImplementedError(f"this release has no {path}/render")
        if request["rendered"] and response.is_success:
            response = client.post("/inference/v1/generate", json=response.json())
        if not intercept.asked:
            raise RefusalError(f"HTTP {response.status_code}: {response.text}")
    prompt, params, hints = intercept.asked[0]
    params.output_kind = type(params.output_kind).CUMULATIVE
    return prompt, params, hints
