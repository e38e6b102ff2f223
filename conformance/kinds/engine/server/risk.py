"""Which probes can take a server down."""

from ....core.constraint import Constraint, features, formats
from ....core.constraint.tree import nodes
from ....targets.http.capabilities import CapabilityProbe
from ..case import Scenario

# Everything else has taken some server down: odd keywords, recursion, bad input and `ignore_eos`.
HARMLESS = frozenset(
    [
        *("properties", "required", "additionalProperties", "false-schema", "items"),
        *("enum", "const", "constant"),
        *("minItems", "maxItems", "item-count", "minLength", "maxLength", "length"),
        *("choice", "alternation", "class", "counted", "dot", "negated", "repeat"),
        *("structural-tag", "tag:triggered_tags", "tag:tag", "tag:stop_after_first"),
        "tag:at_least_one",
    ]
)


# The clauses that need risky probes. Other clauses can pass without any that they happen to draw.
AT_RISK = (
    *("admit.enforced-or-refused", "admit.bad-input-refused", "admit.order-independent"),
    *("state.answers-in-time", "finish.options-survive"),
)


def may_crash(scenario: Scenario, capabilities: CapabilityProbe) -> bool:
    constraints = [each.constraint for each in scenario.requests if each.constraint]
    return any(each.ignore_eos for each in scenario.requests) or any(
        features.of_constraint(each) - HARMLESS or _stop_may_trigger(each, capabilities)
        for each in constraints
    )


def _stop_may_trigger(constraint: Constraint, capabilities: CapabilityProbe) -> bool:
    """llama.cpp looks for a trigger in a stop token's text too, and aborts if it finds one."""
    names = "".join(map(capabilities.named, capabilities.stop_ids))
    lazy = (node for node in nodes(constraint) if isinstance(node, formats.TriggeredTags))
    return any(trigger[-1] in names for node in lazy for trigger in node.triggers)
