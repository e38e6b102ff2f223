"""The clauses. Each is defined here once; the matrix and `docs/contract.md` are made from them."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["MUST", "SHOULD"]


@dataclass(frozen=True)
class Clause:
    id: str
    requirement: str
    reason: str
    remedy: str
    level: Level = "MUST"
    engines_only: bool = False


KEEPS_WORKING, NO_SLOWER = "admit.keeps-working", "cost.no-slower"
OF_TWO_BUILDS = KEEPS_WORKING, NO_SLOWER  # so they have findings and no cells


_ALL = (
    Clause(
        "stop.masked-until-complete",
        "No id of the stop set is allowed while the output is incomplete, whether it is special, "
        "added or ordinary text. Exception: the constraint ends with that token's text as a "
        "literal.",
        reason="The engine stops on that id, so the user gets a cut-off document that looks like "
        "a normal finish.",
        remedy="Never match a stop id by its text: clear its bit, and refuse it, until the "
        "output is complete.",
    ),
    Clause(
        "stop.allowed-when-complete",
        "The primary stop id is allowed as soon as the output is complete.",
        reason="A model that cannot stop runs on to the token limit.",
        remedy="Set the primary stop id's bit in every accepting state.",
    ),
    Clause(
        "stop.every-id-ends",
        "Once the output is complete, every other id of the stop set is allowed too.",
        reason="Chat models end their turn with an id that is often not the primary one.",
        remedy="Set the bit of every stop id in accepting states, not only the first.",
        level="SHOULD",
    ),
    Clause(
        "stop.default-loading",
        "Set up the default way and told nothing, a library still masks the model's other stop "
        "ids until the output is complete, where the tokenizer marks them special.",
        reason="Most callers pass only a tokenizer, while the engine also stops on the ids in "
        "the model's config and generation config. No library can guess an ordinary one.",
        remedy="Callers must give the library every id that the engine stops on.",
        level="SHOULD",
    ),
    Clause(
        "stop.answers-agree",
        "Mask, validate and accept agree about each stop id.",
        reason="An engine samples by the mask and then validates or accepts. If they disagree, a "
        "finished request fails or loses its stop.",
        remedy="Decide whether a stop id is legal in one place, and use it in all three calls.",
    ),
    Clause(
        "special.never-text",
        "A token that the tokenizer marks special does not stand in for constrained text: it is "
        "masked while the output is incomplete, unless the constraint spells it. This holds for "
        "the backend's default way of loading a tokenizer.",
        reason="Engines drop special tokens when they decode, so the user does not get the text "
        "that the grammar checked.",
        remedy="When loading a tokenizer, leave the added tokens marked `special` out of the "
        "text vocabulary.",
    ),
    Clause(
        "special.padding-masked",
        "Ids between the tokenizer's size and the model's are never allowed.",
        reason="The model has logits for them, but they decode to nothing or to an error.",
        remedy="Clear the bit of every id that has no token, and refuse it.",
    ),
    Clause(
        "special.tail-bits-clear",
        "Mask bits past the model's vocabulary are 0.",
        reason="Callers that count bits, or use logits padded to the mask's width, see tokens "
        "that do not exist.",
        remedy="Clear the unused bits of the mask's last word.",
        level="SHOULD",
    ),
    Clause(
        "special.added-is-text",
        "An added token that is not special counts as its text.",
        reason="The model writes that text with that token. Masking it forces a spelling that "
        "the model never learned.",
        remedy="Go by the tokenizer's `special` flag, not by the look of a token's text.",
        level="SHOULD",
    ),
    Clause(
        "special.bad-id-refused",
        "An id outside the vocabulary is refused, without a crash.",
        reason="Draft models and placeholders hand such ids to the matcher.",
        remedy="Check the id against the vocabulary's size before it is narrowed or looked up.",
    ),
    Clause(
        "draft.batch-equals-steps",
        "However tokens are split into batches, the same ones are accepted and the same state "
        "results.",
        reason="Speculative decoding must not change what the constraint allows.",
        remedy="Run a batch through the same code as single tokens.",
    ),
    Clause(
        "draft.ends-at-stop",
        "A batch that terminates before its last token is accepted through the stop. The rest is "
        "dropped, and a batch that reaches a stop never ends in error.",
        reason="Draft models guess past the end all the time. An error there fails a request "
        "that had finished well.",
        remedy="Return the number of tokens up to and including the stop, and ignore the rest.",
    ),
    Clause(
        "draft.validate-is-pure",
        "Validating gives the prefix that accepting would take, and changes nothing.",
        reason="Engines trim drafts by validating, and then accept what is left.",
        remedy="Validate with the logic of accept, and restore all state afterwards.",
    ),
    Clause(
        "draft.rejection-keeps-state",
        "A token refused through the API's non-fatal path leaves the state as it was.",
        reason="A rejected draft token is routine, and generation goes on from the same point.",
        remedy="Undo whatever a refused token advanced, and do not enter an error state.",
    ),
    Clause(
        "draft.rows-match-positions",
        "Each position of a draft or draft tree, the bonus position too, gets the mask of its own "
        "prefix. No part of the draft is committed.",
        reason="A row with another position's mask lets an illegal draft token be verified.",
        remedy="Fill each row after accepting exactly its path, and undo the path afterwards.",
    ),
    Clause(
        "state.rollback-restores",
        "Rolling back n tokens gives the state of n tokens ago, also across a stop.",
        reason="Engines roll back rejected drafts by count. Any drift enforces the grammar at the "
        "wrong position from then on.",
        remedy="Record one history entry for every accepted token, the stop included, and drop "
        "cached results on rollback.",
    ),
    Clause(
        "state.reset-is-fresh",
        "After a reset nothing differs from a new matcher: mask, terminated flag, history.",
        reason="Matchers are reused, and one request must not see another's state.",
        remedy="On reset, restore every field, including flags, caches and rollback history.",
    ),
    Clause(
        "state.mask-is-pure",
        "Asking for a mask or a flag, or not asking, changes no later answer.",
        reason="Engines skip masks for forced and drafted tokens, and ask twice after preemption.",
        remedy="Keep what a query computes out of the matcher's state, or key it by the whole "
        "state.",
    ),
    Clause(
        "state.masks-agree",
        "Every call that says which tokens are allowed gives the same ones.",
        reason="Engines choose among those calls, so each would enforce another language.",
        remedy="Derive each form of the mask from one computation.",
    ),
    Clause(
        "state.copies-independent",
        "Forks, and matchers that share a compiled grammar or a batch call, do not affect each "
        "other.",
        reason="One compiled grammar serves many requests and beams at once.",
        remedy="Copy all mutable state into a fork, and keep none in the compiled grammar.",
    ),
    Clause(
        "state.round-trips",
        "Whatever the backend serialises or prints behaves the same once loaded, and so does a "
        "grammar that is made a part of another.",
        reason="Compiled grammars are cached on disk and sent between processes.",
        remedy="Serialise every field that matching reads.",
    ),
    Clause(
        "state.compiles-alike",
        "A constraint allows the same, whatever its compiler has compiled before, and whatever "
        "that compiler's threads and cache limit.",
        reason="A server has one compiler for all requests, so one user would get another's "
        "grammar.",
        remedy="Key each cache by everything that its entries depend on, and let no entry "
        "outlive what it refers to.",
    ),
    Clause(
        "state.reports-are-true",
        "What a matcher says beside its masks is true: whether the output is complete or "
        "terminated, its stop ids, its captures and its temperature.",
        reason="Engines end requests, fill in fields and sample by these answers.",
        remedy="Derive the answer from the state that the masks come from.",
    ),
    Clause(
        "state.forced-text-is-forced",
        "Jump-forward text is a prefix of every continuation that the target allows, and asking "
        "for it changes no later answer. Where it comes as tokens, they are accepted.",
        reason="The engine appends that text without asking the model.",
        remedy="End the text at the first choice, a possible stop included, and leave the "
        "matcher as it was.",
    ),
    Clause(
        "state.answers-in-time",
        "No call on a small case hangs, exhausts memory or kills the process. A clean error about "
        "a resource limit is a refusal, not a violation.",
        reason="The matcher runs inside the server, so one request takes all the others down.",
        remedy="Bound the work, and raise an ordinary error in place of the crash or the hang.",
    ),
    Clause(
        "trigger.free-before",
        "While awaiting, ordinary text and a stop are allowed, where the tag's options permit.",
        reason="A lazy grammar must leave the model's prose alone.",
        remedy="Allow any text until a whole trigger has been seen, also after a partial one.",
    ),
    Clause(
        "trigger.enforced-after",
        "The constraint holds from the byte after the trigger, however tokens split it and "
        "whatever it overlaps.",
        reason="A missed trigger leaves a tool call unconstrained, and nothing reports it.",
        remedy="Search for triggers in the byte stream with an automaton that falls back to the "
        "longest partial match, and check the rest of the token that ends one.",
    ),
    Clause(
        "trigger.awaiting-is-not-terminated",
        "A batch that begins while awaiting is checked to its end.",
        reason='"If terminated, accept everything" switches off every lazy grammar in code that '
        "counts awaiting as terminated.",
        remedy="Treat only an accepted stop id as termination, never the mere right to stop.",
    ),
    Clause(
        "trigger.rearms",
        "After a rollback over the trigger, a reset, or an end tag whose options permit more, the "
        "grammar awaits again.",
        reason="Otherwise the next tool call goes unconstrained, or prose is forced into one.",
        remedy="Keep the progress of the trigger search in the state that rollback and reset "
        "restore, and restart it after an end tag.",
    ),
    Clause(
        "trigger.shapes-agree",
        "The legacy `structures`/`triggers` shape and the `format` shape give the same language, "
        "or one is cleanly refused.",
        reason="Clients send both shapes and expect one meaning.",
        remedy="Convert one shape into the other before compiling.",
    ),
    Clause(
        "mask.sound",
        "Every allowed token leads to some valid output, in well-formed UTF-8.",
        reason="Otherwise a model can finish normally with output that the caller cannot use.",
        remedy="Narrow the grammar that this construct compiles to, until the witness is refused.",
    ),
    Clause(
        "mask.complete",
        "Every valid output within the target's dialect can be produced, in any tokenisation. "
        "This is judged with token forcing off. A forced mask is a subset of the unforced one.",
        reason="A model that cannot write the right answer is made to write a wrong one.",
        remedy="Widen the grammar that this construct compiles to, or refuse the constraint.",
    ),
    Clause(
        "mask.no-dead-end",
        "A state that the masks lead to, and that is not terminated, allows some token. SHOULD, "
        "where only a stop id could spell what comes next.",
        reason="With every logit masked, the engine samples rubbish or fails the request.",
        remedy="Prune the branches that cannot be finished, or refuse the constraint.",
    ),
    Clause(
        "mask.matches-accept",
        "Every allowed token is accepted, and every masked one refused, token forcing aside.",
        reason="Engines sample by the mask, and check drafts by accepting. A token that is "
        "allowed and then refused fails the request.",
        remedy="Make the mask's shortcuts and caches agree with the parser on this token.",
    ),
    Clause(
        "mask.dialect-holds",
        "Where masks differ between targets and neither violates another clause, a named field of "
        "their dialects explains each bit. The backend documents each narrowing.",
        reason="Users cannot tell an unwritten limit from a bug, or plan around it.",
        remedy="Allow this valid output, or say in the docs that it is ruled out.",
        level="SHOULD",
    ),
    Clause(
        "admit.enforced-or-refused",
        "A schema keyword or tag feature is enforced, or the constraint is refused. It is never "
        "ignored. `format` is an annotation, so ignoring it is shown but is no violation.",
        reason="The caller believes that the output was checked, and an engine can fall back to "
        "another backend only if it gets an error.",
        remedy="Enforce it, or raise an error when compiling a constraint that has it.",
    ),
    Clause(
        "admit.bad-input-refused",
        "A malformed, empty, NUL-bearing or very deep constraint works correctly or gets an "
        "ordinary error: no crash, hang or internal error.",
        reason="Constraints come from clients, and are compiled inside the server.",
        remedy="Check the input, and bound the depth of each recursion over it.",
    ),
    Clause(
        "admit.malformed-refused",
        "A constraint that is malformed beyond dispute is refused.",
        reason="Its author meant something that is now not enforced, and nothing says so.",
        remedy="Check each value's type and range, and each name and bracket, when compiling.",
    ),
    Clause(
        "admit.parts-compose",
        "An ordinary, valid constraint is taken if each of its parts is.",
        reason="Users cannot tell from the list of supported features that it will fail.",
        remedy="Take it, or say in the docs which parts cannot be combined.",
        level="SHOULD",
    ),
    Clause(
        "admit.format-is-exact",
        "A `format` that is enforced at all lets no value through that is not in that format.",
        reason="The caller sees it enforced, and then hands the value to a strict parser.",
        remedy="Narrow the format's pattern until the witness is refused.",
        level="SHOULD",
    ),
    Clause(
        "admit.tokenizer-loads",
        "A `tokenizer.json` is loaded in each shape that real models give it.",
        reason="No request to such a model can be constrained.",
        remedy="Look for each step inside a `Sequence` too, and read both kinds of vocabulary.",
        level="SHOULD",
    ),
    Clause(
        "admit.choice-is-literal",
        "A choice allows exactly its strings, whatever characters they hold.",
        reason="Choices are labels and names, and are full of characters that syntaxes reserve.",
        remedy="Escape each string for the syntax that the choice is turned into.",
    ),
    Clause(
        KEEPS_WORKING,
        "A build compiles each constraint that the earlier one did, and has each of its calls. "
        "Only a gate checks this.",
        reason="Requests that were served begin to fail after an upgrade.",
        remedy="Take it again. If refusing is your fix, accept it with `--update-baseline`.",
    ),
    Clause(
        "admit.order-independent",
        "A request's fate does not depend on which kind of request came first. SHOULD, where the "
        "difference is a clean refusal.",
        reason="A constraint that was checked for one backend and is served by another is not "
        "enforced.",
        remedy="Serve each request with the backend that validated it.",
        engines_only=True,
    ),
    Clause(
        "cost.compile-scales",
        "With a bound, a count, a depth or a vocabulary 16 times as large, the first mask takes at "
        "most 64 times the CPU time.",
        reason="Requests wait for the compile, and real schemas are far larger than examples.",
        remedy="Count in the matcher and not in the grammar, and share what the parts have alike.",
        level="SHOULD",
    ),
    Clause(
        "cost.steps-are-steady",
        "A mask and an accept take at most 4 times the CPU time under a far bound, beside more "
        "parts, later in the output, or on another kind of character.",
        reason="Every request of a batch waits for the slowest mask.",
        remedy="Keep one state where the grammar has several ways to read the same text, and "
        "reuse masks that a counter cannot change.",
        level="SHOULD",
    ),
    Clause(
        "cost.memory-scales",
        "With a constraint or an output 16 times as large, memory grows at most 64-fold.",
        reason="The server shares that memory among all its requests.",
        remedy="Share masks and states that are alike.",
        level="SHOULD",
    ),
    Clause(
        NO_SLOWER,
        "A build does not take several times the CPU time or memory of the earlier one. Only "
        "`--against` checks this.",
        reason="Latency grows after an upgrade, and no output shows why.",
        remedy="Profile the case on both builds, and check that both are optimised alike.",
    ),
    Clause(
        "reasoning.free-until-end",
        "A gated constraint leaves the reasoning alone.",
        reason="A model that must reason in JSON reasons badly, or never reaches its end marker.",
        remedy="Apply no mask, and feed the grammar no token, up to and including the end marker.",
        engines_only=True,
    ),
    Clause(
        "reasoning.enforced-after-end",
        "It holds from the token after the end marker, also in the middle of a draft.",
        reason="One unmasked token is enough for an invalid answer.",
        remedy="Look for the end marker inside each draft and each batch of new tokens, and mask "
        "and advance from the token after it.",
        engines_only=True,
    ),
    Clause(
        "reasoning.hint-honoured",
        "Where the engine has such a hint: with `reasoning_ended` true the constraint holds from "
        "the first token. With null, the prompt decides.",
        reason="A model that does not reason sends no end marker, and so is never constrained.",
        remedy="Start with the gate open if the hint or the prompt says that reasoning has ended.",
        engines_only=True,
    ),
    Clause(
        "reasoning.hint-survives",
        "A request that is rendered, serialised and then generated is gated as one served "
        "directly, on each route.",
        reason="Split deployments would lose the constraint, and nothing reports it.",
        remedy="Carry `reasoning_ended` and the parser's settings in the rendered request.",
        engines_only=True,
    ),
    Clause(
        "reasoning.content-is-the-answer",
        "A reasoning parser gives the reasoning as it was said, and as the content the text that "
        "the grammar checked, also where a string of it holds a marker.",
        reason="The grammar's promise is about the text that it saw, and not what a parser leaves.",
        remedy="Split once, where the grammar began, and pass on all that follows untouched.",
        engines_only=True,
    ),
    Clause(
        "reasoning.stream-agrees",
        "Streamed in any split, the reasoning, content and finish reason are those of the whole "
        "reply, also where the prompt opens the reasoning, where there is none, and where it is "
        "cut. SHOULD, where a plain chat shows that the parser is not meant to begin that way.",
        reason="A client that streams would show the reasoning as the answer, or lose the answer.",
        remedy="Parse both with one state machine that starts from the prompt, and flush it at the "
        "end.",
        engines_only=True,
    ),
    Clause(
        "reasoning.calls-survive",
        "Beside the reasoning parser of its model family, a tool parser keeps each clause that it "
        "keeps alone.",
        reason="Reasoning models are served with both.",
        remedy="Build the tool grammar whichever reasoning parser is set, and hand all the text "
        "after the reasoning to the tool parser.",
        engines_only=True,
    ),
    Clause(
        "tools.choice-honoured",
        "`required` or a named tool gives such a call, or the request is refused. Prose never ends "
        "as a normal reply. `none` gives no call, `parallel_tool_calls: false` at most one, and a "
        "`response_format` beside tools holds for an answer.",
        reason="An agent that has forced a call has no code for a reply without one.",
        remedy="Build a grammar for this request, or refuse it.",
        engines_only=True,
    ),
    Clause(
        "tools.calls-parse",
        "Every output that the grammar lets finish parses into calls of declared tools, whose "
        "arguments satisfy the schema. So does the same output with no grammar.",
        reason="The model obeyed, and the client still gets arguments that it cannot use.",
        remedy="Read each value by the type that the grammar gave it, through `$ref` and unions "
        "too, or keep the grammar from writing it.",
        engines_only=True,
    ),
    Clause(
        "tools.values-survive",
        "Types, padding, Unicode and strings that hold the format's own markers survive, where the "
        "mask allows them. No call is lost, doubled or left in the content.",
        reason="The tool runs on other arguments than the model gave, or does not run.",
        remedy="End a value or a call only where the grammar does, or mask the marker in values.",
        engines_only=True,
    ),
    Clause(
        "tools.stream-agrees",
        "Streamed in any split into deltas, also of several tokens, the calls, content and finish "
        "reason are those of the whole reply.",
        reason="Accepted drafts and slow clients merge deltas, so a call breaks only under load.",
        remedy="Parse all of each delta, however many markers it has, and flush at the end.",
        engines_only=True,
    ),
    Clause(
        "tools.text-kept",
        "Text before, between and after calls is kept, and no marker leaks into it. An answer that "
        "is JSON but no call stays content. SHOULD, where the engine's docs rule such text out.",
        reason="The user never sees what the model told them.",
        remedy="Return all that is not a call as content, including text that was held back.",
        engines_only=True,
    ),
    Clause(
        "tools.cut-is-reported",
        "A call that is cut at the token limit, at any token, is reported as cut, and the whole "
        "calls before it are kept.",
        reason="The client would run a call with half of its arguments.",
        remedy="Let `length` outrank `tool_calls`, and parse each call by itself.",
        engines_only=True,
    ),
    Clause(
        "tools.calls-distinct",
        "Each call has its own id and index, and the choices of one request do not mix.",
        reason="Clients join deltas by index, and match results to calls by id.",
        remedy="Count the calls of each choice, with a parser of its own.",
        engines_only=True,
    ),
    Clause(
        "finish.stop-means-valid",
        "Constrained output that ends on a stop id parses and satisfies the constraint.",
        reason="Clients take a normal stop as the promise that they can parse the text.",
        remedy="Report a stop only for a stop id, and return all the text that the grammar "
        "checked.",
        engines_only=True,
    ),
    Clause(
        "finish.length-is-reported",
        "A cut at the token limit is reported as such, never as a normal stop.",
        reason="Only that tells the client to retry with a higher limit.",
        remedy="Set the finish reason from what ended the request, not from the grammar's state.",
        engines_only=True,
    ),
    Clause(
        "finish.stop-string-is-reported",
        "A cut by a stop string can be told from a finished document.",
        reason="A stop string can occur inside a valid output, and then cuts it short.",
        remedy="Name the string that matched in the reply.",
        level="SHOULD",
        engines_only=True,
    ),
    Clause(
        "finish.stream-agrees",
        "Streamed, a reply has the text and the finish reason that it has when sent whole.",
        reason="Clients choose streaming for its latency, and expect the same document.",
        remedy="Send the text that was held back before the last chunk, and end both the same way.",
        engines_only=True,
    ),
    Clause(
        "finish.cancel-is-clean",
        "A cancelled request is not reported finished, and affects no other.",
        reason="Clients disconnect all the time, in the middle of any step.",
        remedy="Drop the request's rows and its output together, and give it no normal finish.",
        engines_only=True,
    ),
    Clause(
        "finish.requests-isolated",
        "Batching, reordering and preemption keep each mask with its request, and leave "
        "unconstrained requests alone.",
        reason="One user's schema must not shape another's reply.",
        remedy="Find mask rows by request id, and keep a preempted request's grammar where it was.",
        engines_only=True,
    ),
    Clause(
        "finish.options-survive",
        "`min_tokens`, `ignore_eos`, biases, penalties, beams and the like leave the mask in force "
        "and a token to sample, and cause no internal error or crash.",
        reason="Benchmarks and clients set them without knowing of the constraint.",
        remedy="Make the option work with a finished grammar, or refuse the combination.",
        engines_only=True,
    ),
    Clause(
        "kernel.exact",
        "Within the width that logits, mask and `vocab_size` share, masked logits become -inf and "
        "all others keep their bits. A NaN may become another NaN.",
        reason="A right mask applied by a wrong kernel is still a wrong token.",
        remedy="Write -inf for each clear bit within that width, and write nothing else. Adding "
        "-inf does not mask a logit that is NaN or +inf.",
    ),
    Clause(
        "kernel.in-bounds",
        "Nothing outside the logits' view, or in a row not selected, is written.",
        reason="That memory holds another request's logits, or anything else.",
        remedy="Stop at the shared width, also inside a word or a vector, and find each element "
        "by its strides.",
    ),
    Clause(
        "kernel.layout-honoured-or-refused",
        "A shape, stride, offset, dtype, `vocab_size` or index form is handled, or refused with an "
        "ordinary error. No call hangs or kills the process. SHOULD, where the kernel's docs rule "
        "the form out.",
        reason="Engines pass slices of larger buffers, and learn of a misread one only from "
        "invalid output.",
        remedy="Handle this form of argument, or check for it and raise an error.",
    ),
    Clause(
        "kernel.tail-masked",
        "Logits beyond the mask's width cannot be sampled.",
        reason="Models pad their vocabulary, and a mask sized by the tokenizer leaves those ids "
        "open in every state.",
        remedy="Set the logits past the mask's last word to -inf, or refuse the call.",
        level="SHOULD",
    ),
    Clause(
        "kernel.backends-agree",
        "Any backend's mask, through any kernel, leaves the same tokens within that width as "
        "through its own: those whose bits are set.",
        reason="Engines apply every backend's masks with one kernel.",
        remedy="Rely on nothing but the bits within the shared width. Backends differ in the rest.",
    ),
)

CLAUSES = {clause.id: clause for clause in _ALL}


def family(clause: str) -> str:
    return clause.partition(".")[0]


def excuses(known: Level, level: Level) -> bool:
    """Whether a violation of one level covers the same one at another."""
    return (known, level) != ("SHOULD", "MUST")


FAMILIES = tuple(dict.fromkeys(map(family, CLAUSES)))
KERNEL_CLAUSES = tuple(clause for clause in CLAUSES if family(clause) == "kernel")
# A matcher satisfies these by refusing a constraint, if it takes a plain one of that kind.
MET_BY_REFUSING = (
    *("admit.enforced-or-refused", "admit.bad-input-refused", "admit.malformed-refused"),
    *("admit.format-is-exact", "state.answers-in-time"),
)
ENGINE_CLAUSES = tuple(clause.id for clause in _ALL if clause.engines_only)
