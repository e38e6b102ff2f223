"""Harmless cases that reach their clause with any model, which drawn ones do only by chance."""

from typing import Any

from conformance.targets.http.capabilities import PLAIN
from ..case import EOS, Request, Scenario


def _request(**options: Any) -> Request:
    return Request((*b'{"a":"b"}', EOS), PLAIN, **options)


SURE_TO_REACH = {
    "finish.stop-means-valid": Scenario((_request(),)),
    "finish.length-is-reported": Scenario((_request(max_tokens=2),)),
    "finish.stop-string-is-reported": Scenario((_request(stop_string=":"),)),
    "finish.cancel-is-clean": Scenario((_request(cancel_at=0), _request())),
    "finish.requests-isolated": Scenario((_request(), _request())),
}
