"""The docs that are made from code. `python publish/docs.py` rewrites them."""

import json
from pathlib import Path

import msgspec
from jinja2 import Template

from conformance.core.contract import CLAUSES, FAMILIES, family
from conformance.core.files import write_text
from conformance.core.results import Results

CONTRACT = Path(__file__).with_name("contract.md.jinja")


def pages() -> dict[str, str]:
    families = {name: [c for c in CLAUSES.values() if family(c.id) == name] for name in FAMILIES}
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        "contract.md": Template(
            CONTRACT.read_text(), trim_blocks=True, keep_trailing_newline=True
        ).render(families=families),
        "results.schema.json": json.dumps(schema | msgspec.json.schema(Results), indent=2) + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        write_text(path := Path("docs", name), text)
        print(f"Wrote {path}")
