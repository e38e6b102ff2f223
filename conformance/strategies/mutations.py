"""New constraints from old ones: a part is made simpler, or swapped for another constraint's."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from random import Random
from typing import Any

import msgspec

from ..core.constraint import Constraint, Json, Schema, Styled, formats, schemas_in
from ..core.constraint.pattern import Pattern, Rule, Token
from ..core.constraint.schema import KEYWORDS, REFERENCES, put, subschemas
from ..core.constraint.tree import nodes
from ..core.errors import UsageError
from ..oracle.validators.schemas import check_schema
from .simpler.constraints import simpler_constraints, well_formed
from .simpler.schemas import is_well_formed

TRIES = 10


def mutated(constraint: Constraint, others: Sequence[Constraint], rng: Random) -> Constraint | None:
    tried = (_once(constraint, rng.choice(others), rng) for _ in range(TRIES))
    new = well_formed(each for changed in tried for each in changed if each != constraint)
    return next(filter(_has_sound_schemas, new), None)


def _once(constraint: Constraint, donor: Constraint, rng: Random) -> Iterator[Constraint]:
    # An option or a model's markup is modelled only for the plain schemas that were drawn for it.
    is_graftable = not any(isinstance(n, Styled | formats.Arguments) for n in nodes(constraint))
    if not is_graftable or rng.random() < 0.2:
        simpler = list(islice(simpler_constraints(constraint), 60))
        yield from rng.sample(simpler, min(len(simpler), 1))
    elif isinstance(constraint, Json):
        for schema in schemas_in(donor)[:1]:
            yield Json(_grafted_schema(constraint.schema, schema, rng))
    else:
        with suppress(ValueError, IndexError):  # it does not fit there, or the donor has no part
            yield _grafted(constraint, donor, rng)


def _grafted_schema(schema: Schema, donor: Schema, rng: Random) -> Schema:
    """A subschema gives way to one of the donor's, or gains its keywords."""
    (path, old), (_, new) = rng.choice(subschemas(schema)), rng.choice(subschemas(donor))
    if isinstance(old, dict) and isinstance(new, dict) and rng.random() < 0.5:
        new = {key: value for key, value in new.items() if key in KEYWORDS} | old
    refers = any(isinstance(each, dict) and {*each} & {*REFERENCES} for _, each in subschemas(new))
    grafted: Schema = schema if refers else put(schema, path, new)
    return grafted


def _grafted(constraint: Constraint, donor: Constraint, rng: Random) -> Constraint:
    """A token or a rule means something only in its own case, so none is moved."""
    family: Any = rng.choice([Pattern, formats.Format])
    old = rng.choice([each for each in list(nodes(constraint))[1:] if isinstance(each, family)])
    parts = (each for each in nodes(donor) if isinstance(each, family))
    new = rng.choice([p for p in parts if not any(isinstance(n, Token | Rule) for n in nodes(p))])
    # Swapped in its stored form, since decoding checks that the new part's type fits its place.
    whole, before, after = map(msgspec.json.encode, (constraint, old, new))
    return msgspec.json.decode(whole.replace(before, after, 1), type=type(constraint))


def _has_sound_schemas(constraint: Constraint) -> bool:
    try:
        for schema in schemas_in(constraint):
            check_schema(schema)
    except UsageError:
        return False
    return all(map(is_well_formed, schemas_in(constraint)))
