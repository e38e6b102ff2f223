"""For dialects that assert formats: the values of each that no reading of its RFC disputes.

Left out are leap seconds, lower-case `t` and `z`, quoted mailboxes, and names past ASCII.
"""

_LEAP_YEAR = r"(19|20)(0[48]|[2468][048]|[13579][26])"
_DAY = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_DATE = rf"([12]\d\d\d-({_DAY})|{_LEAP_YEAR}-02-29)"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:[0-5]\d(\.\d\d\d)?(Z|[+-](0\d|1[0-2]):[03]0)"
_NUMBER = r"[1-9]\d?"
_OCTET = r"([1-9]?\d|1\d\d|2[0-4]\d|25[0-5])"
_GROUP = r"[0-9a-fA-F]{1,4}"
_HOST = r"([a-z][a-z0-9]{0,3}(-[a-z0-9])?\.){1,2}(com|org)"
_PATH = r"(/([a-z0-9_~-]|%2[0-9A-F]){0,4}){0,2}(\?[a-z]=[a-z0-9])?(#[a-z])?"
_POINTER = r"(/([a-z0-9 ]|~[01]){0,4}){0,3}"

SURELY_IN_FORMAT = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": f"P({_NUMBER}W|({_NUMBER}Y{_NUMBER}M)?{_NUMBER}D|T{_NUMBER}H({_NUMBER}M)?)",
    "email": r"[a-z0-9]{1,4}([.+_-][a-z0-9]{1,2})?@" + _HOST,
    "hostname": _HOST,
    "ipv4": rf"({_OCTET}\.){{3}}{_OCTET}",
    "ipv6": f"({_GROUP}:){{7}}{_GROUP}|({_GROUP})?::({_GROUP})?",
    "uri": rf"https?://{_HOST}(:80\d\d)?{_PATH}",
    "uuid": r"[0-9a-f]{8}-[0-9a-f]{4}-[1-5][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}",
    "uri-reference": f"(https://{_HOST})?/[a-z]{_PATH}",
    "uri-template": r"(/[a-z]{1,3}|\{[+#?]?[a-z]{1,3}(,[a-z])?\}){1,3}",
    "json-pointer": _POINTER,
    "relative-json-pointer": f"(0|{_NUMBER})(#|{_POINTER})",
}
