"""Records the files beside this one: vLLM's own routes and engine, on a scripted model.

python tests/captures/record_vllm.py
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

from conformance.kinds.engine.case import EOS, ORDINARY, SOURCE, Request, Scenario
from conformance.targets import Spec
from conformance.targets.install import install
from conformance.worker.model import ScriptedModel

RELEASE = Spec.parse("vllm:guidance==0.35.0")
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
FORMAT = {"name": "answer", "strict": True, "schema": SCHEMA}
WHOLE = *b'{"a":"x y"}', EOS
CAUSES = {
    "sound": (WHOLE, {}),
    "stop-id": ((*b'{"a":"x', ORDINARY), {"stop_token_ids": [ORDINARY]}),
    "stop-string": (WHOLE, {"stop": [" y"]}),
    "token-limit": (WHOLE, {"max_tokens": 7}),
    "whitespace": ((*b'{"a":', *b"\n"), {}),
    # It no longer reads this field, and says nothing.
    "not-enforced": ((*b"Sure!", EOS), {"guided_json": SCHEMA, "response_format": None}),
}
ROUTES = {
    "chat": ("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}),
    "completions": ("/v1/completions", {"prompt": "Hi"}),
}


def record(cause, script, options):
    from conformance.adapters.vllm import engine as engines
    from conformance.adapters.vllm import release, routes
    from starlette.testclient import TestClient

    class Served(routes.Intercept):
        async def generate(self, prompt, params, request_id, *_, **hints):
            made = self.input_processor.process_inputs("0", prompt, params, ("generate",))
            made.sampling_params = engines.as_received(made.sampling_params)
            self.add_request("0", made, made.sampling_params)
            while self.has_unfinished_requests():
                for output in self.step():
                    yield output

    release.select(RELEASE.variant)
    scenario = Scenario((Request(script),)).as_sent() | {
        "tokenizer": json.dumps(SOURCE.tokenizer())
    }
    engine = engines.start_engine(scenario, ScriptedModel(scenario["requests"]))
    app, args, init_state = routes.frontend()
    args.model, args.served_model_name = engine.vllm_config.model_config.model, ["tiny"]
    args.structured_outputs_config = engine.vllm_config.structured_outputs_config
    asyncio.run(init_state(Served(engine), app.state, args, ("generate",)))
    for route, (path, prompt) in ROUTES.items():
        wanted = {"response_format": {"type": "json_schema", "json_schema": FORMAT}}
        request = prompt | wanted | {"max_tokens": 24, "return_token_ids": True} | options
        for stream in (False, True):
            response = TestClient(app).post(path, json=request | {"stream": stream})
            reply = (
                response.raise_for_status().text if stream else response.raise_for_status().json()
            )
            yield {"cause": cause, "route": route, "request": request, "response": reply}


if __name__ == "__main__" and sys.argv[1:]:
    lines = (json.dumps(each) for cause, how in CAUSES.items() for each in record(cause, *how))
    Path(__file__).with_name("vllm.jsonl").write_text("\n".join(lines) + "\n")
    os._exit(0)  # the engines keep threads
elif __name__ == "__main__":
    python, folder = install(RELEASE.name, RELEASE.version, RELEASE.recipe)
    subprocess.run(
        [python, __file__, "inside"], env=os.environ | {"PYTHONPATH": str(folder)}, check=True
    )
