"""`flat_vllm.py ADAPTER SCENARIO`, under vLLM's Python: a server that only a bias can steer.

It prints its URL, and runs until its input closes.
"""

import importlib.util
import json
import sys
from pathlib import Path


class Flat:
    def logits(self, request, position, rows, size):
        """Left alone it says letters, and then stops."""
        row = [0.0] * size
        row[97 if position < 12 else 256] = 1.0
        return [row] * rows

    def draft(self, *_):
        return []

    def note(self, *_): ...


path = Path(sys.argv[1])
spec = importlib.util.spec_from_file_location(
    "adapter", path, submodule_search_locations=[str(path.parent)]
)
adapter = sys.modules["adapter"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(adapter)
sys.modules["adapter.server"].MODELS.append(Flat())
print(adapter.start(json.loads(sys.argv[2])).http.base_url, flush=True)
sys.stdin.read()
