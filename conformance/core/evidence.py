"""Whether results rest on enough evidence to pass, whatever a baseline says."""

from collections.abc import Iterator

from .results import Cell, Results


def breakdown(results: Results) -> str | None:
    """Why the results cannot be trusted at all, not even their failures."""
    if not results.complete:
        return "the run was interrupted"
    if cell := failure_without_finding(results):
        return f"{cell.clause} failed on {cell.target}, but its finding is missing"
    errors = (cell for cell in results.cells if cell.outcome == "error")
    return next((f"error on {cell.target}: {cell.reason}" for cell in errors), None)


def failure_without_finding(results: Results) -> Cell | None:
    found = {(each.target, each.clause) for each in results.findings}
    failed = (cell for cell in results.cells if cell.outcome == "fail")
    return next((cell for cell in failed if (cell.target, cell.clause) not in found), None)


def missing_evidence(results: Results) -> str | None:
    """Why the results cannot pass: a breakdown, or else the first thing that went unchecked."""
    unchecked = _unchecked_schemas if results.depth == "corpus" else _unchecked_clauses
    return breakdown(results) or next(unchecked(results), None)


def _unchecked_schemas(results: Results) -> Iterator[str]:
    if results.problems:
        yield "some of the input could not be used"
    for each in results.schemas:
        if each.safety in ("timeout", "unchecked"):
            yield f"{each.schema} was not checked on {each.target}: {each.reason}"


def _unchecked_clauses(results: Results) -> Iterator[str]:
    if not (results.targets or results.shard):
        yield "nothing ran"
    judged = [cell for cell in results.cells if cell.is_judged]
    tested = {cell.target for cell in judged}
    sharded = results.shard and results.shard.count > 1  # a shard may have no work for a target
    for target in [] if sharded else results.targets:
        cells = [cell for cell in results.cells if cell.target == target.id]
        unasked = tested and target.run and not target.run.named
        excused = unasked and all(cell.outcome == "unsupported" for cell in cells)
        if target.id not in tested and not excused:
            why = cells[0].reason if cells else "none of the chosen suites applies to it"
            yield f"nothing ran on {target.id}: {why}"
    # A real tokenizer gets few cases, so it is enough to reach a clause on any vocabulary, or to
    # see there that the target lacks its call.
    reached = {(cell.target, cell.clause, cell.kernel, cell.parser) for cell in judged}
    lacked = {
        (c.target, c.clause) for c in results.cells if c.vocabulary and c.outcome == "unsupported"
    }
    for cell in (cell for cell in results.cells if cell.gap):
        is_lacked = cell.vocabulary and (cell.target, cell.clause) in lacked
        is_settled = is_lacked or (cell.target, cell.clause, cell.kernel, cell.parser) in reached
        if cell.gap != "unreached" or not is_settled:
            name = f"{cell.clause} [{cell.place}]"
            yield f"{name} was not checked on {cell.target}: {cell.reason}"
