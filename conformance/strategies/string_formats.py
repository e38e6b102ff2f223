"""For each `format`, values at and around its edges. A validator says which side each is on."""

import json
import re
from collections.abc import Iterator

from ..core.constraint import Constraint, Json

# Valid values that are one edit from an edge.
_SEEDS = {
    "date": ["2023-02-28", "2024-04-30", "1900-12-31"],
    "time": ["23:59:59Z", "08:30:06.28+05:30"],
    "date-time": ["2023-02-28T23:59:59Z", "2024-11-30T00:00:00.5-08:00"],
    "duration": ["P1Y2M3DT4H5M6S", "P4W", "PT1M"],
    "email": ["a.b@example.com", "a+b@x-y.org"],
    "hostname": ["a-b.example.com", "a" * 63 + ".org"],
    "ipv4": ["192.0.2.255", "10.0.0.1"],
    "ipv6": ["1:2:3:4:5:6:7:ffff", "a::b:c", "::ffff:192.0.2.1"],
    "uri": ["https://a@b.org:80/c%20d?e=f#g", "urn:a:b"],
    "uuid": ["123e4567-e89b-42d3-a456-426614174000"],
    "uri-reference": ["../a%20b?c#d", "//a.org/b"],
    "uri-template": ["/a/{b}{?c,d:2}", "{+a*}"],
    "json-pointer": ["/a~0b/~1/0"],
    "relative-json-pointer": ["10/a~1b", "0#"],
}
FORMATS = tuple(_SEEDS)
_EDGES = 0, 1, 12, 13, 23, 24, 28, 29, 30, 31, 32, 59, 60, 61, 99, 255, 256
_STRAYS = " -.:%{~g\u0661"  # the last is a digit, but not of ASCII


def near_edges(name: str) -> tuple[Constraint, list[str]]:
    values = dict.fromkeys(each for seed in _SEEDS[name] for each in _edits(seed))
    outputs = [json.dumps(value, ensure_ascii=False) for value in values]
    return Json({"type": "string", "format": name}), outputs


def _edits(seed: str) -> Iterator[str]:
    yield from (seed, "", seed.upper(), seed.lower())
    for run in re.finditer(r"\d+|[a-zA-Z]+|.", seed):
        before, after = seed[: run.start()], seed[run.end() :]
        others = ["", run[0] * 2, run[0][1:], run[0] + run[0][-1]]
        if run[0].isdigit():
            others += [str(each).zfill(len(run[0])) for each in _EDGES]
        yield from (before + each + after for each in others)
    for stray in _STRAYS:
        yield from (stray + seed, seed + stray, seed[:-1] + stray, seed[0] + stray + seed[1:])
