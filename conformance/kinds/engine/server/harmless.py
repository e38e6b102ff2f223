"""Harmless cases that reach their clause with any model. Drawn cases do so only by chance."""

import json
from typing import Any

from ....core.constraint import Json, Regex, Structure, formats
from ....core.constraint.pattern import Text
from ....targets.http.capabilities import PLAIN
from ..case import EOS, Request, Scenario

ENFORCED = "admit.enforced-or-refused"


def _request(**options: Any) -> Request:
    return Request((*b'{"a":"b"}', EOS), PLAIN, **options)


def _closing_early(schema: dict[str, Any], miss: object) -> Scenario:
    """A model that closes and stops as soon as it may breaks this schema, unless it is enforced."""
    whole = PLAIN.schema | {"properties": {"a": schema}}  # type: ignore[operator]
    return Scenario((Request((*json.dumps({"a": miss}).encode(), EOS), Json(whole)),))


_STRING, _LIST = {"type": "string"}, {"type": "array", "items": {"type": "string"}}
_CALL = formats.Tag("@f:", Regex(Text("a")), ";")
_FORCED = Structure(formats.TriggeredTags(("@",), (_CALL,), True, True))

SURE_TO_REACH = {
    ENFORCED: [
        _closing_early(_STRING | {"minLength": 3}, ""),
        _closing_early(_STRING | {"enum": ["yes", "no"]}, ""),
        _closing_early(_LIST | {"minItems": 2}, []),
        _closing_early(PLAIN.schema, {}),  # type: ignore[arg-type]
        _closing_early({"type": "boolean"}, ""),
    ],
    "trigger.enforced-after": [Scenario((Request((*b"@f:a;", EOS), _FORCED, ((0, EOS),)),))],
    "finish.stop-means-valid": [Scenario((_request(),))],
    "finish.length-is-reported": [Scenario((_request(max_tokens=2),))],
    "finish.stop-string-is-reported": [Scenario((_request(stop_string=":"),))],
    "finish.cancel-is-clean": [Scenario((_request(cancel_at=0), _request()))],
    "finish.requests-isolated": [Scenario((_request(), _request()))],
}
