"""The order of findings: by what a user suffers, and then by how ordinary the input is."""

import re

from ..core.faults import IMPACTS
from ..core.results import Finding

# Traits, from those that most requests have to those that hardly any has.
_RARITY = (
    r"properties|required|items|constant|length|m(ax|in)Length|range|number|integer|\$ref|beside-.*"
    r"|(exclusiveM|m)(ax|in)imum|escape|control|not-json|fraction|at-end|text-fits|tags|in-.*"
    r"|mask|rollback|extra-id|other-stop-id|partial-word|several-rows|long-token|alternation",
    r"pattern|format|additionalProperties|required-undeclared|uniqueItems|multipleOf|type-list"
    r"|item-count|m(ax|in)Items|non-ascii|class|dot|repeat|grammar|structural-tag|indices|no-rows"
    r"|vocab-size|wide-logits|logits-row-stride|drafts?|batch|reasoning|over-stop|not-special",
    r"(?!.*(column-stride|1d|broadcast|index-|over-32|ill-formed|operator|two-readings|untold-eos"
    r"|dynamic-ref|stray-bits|by-number|nul|raw-)).*",
    r".*",
)


def rarity(finding: Finding) -> int:
    """That of its rarest trait. An empty list in a constraint is rare too, and is no trait."""
    tiers = (
        next(tier for tier, names in enumerate(_RARITY) if re.fullmatch(names, trait, re.DOTALL))
        for trait in finding.traits
    )
    least = 2 if "[]" in (finding.constraint or "") else 0
    return max([least, *tiers])


def rank(finding: Finding, is_warned_of: bool = False) -> tuple[int, ...]:
    """The worst is the least. A limit that the backend warns of ranks below a silent one."""
    impact = list(IMPACTS).index(finding.impact or "none")
    return impact, is_warned_of or finding.is_warned_of, finding.level != "MUST", rarity(finding)
