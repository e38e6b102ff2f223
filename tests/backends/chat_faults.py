"""Parsers with one fault each. `SEEDED` says which clause has to catch which."""

from correct_chat import JsonCalls, Route, Thinking, XmlCalls

SEEDED = {}


def breaks(clause):
    def register(fault):
        SEEDED[fault] = clause
        return fault

    return register


@breaks("tools.choice-honoured")
class IgnoresRequired(JsonCalls):
    def calls_format(self, forced):
        return super().calls_format(forced and "response_format" in self.body)


@breaks("tools.calls-parse")
class KeepsTheGrammarsPadding(XmlCalls):
    def value(self, schema, key, text):
        value = super().value(schema, key, text)
        return text if isinstance(value, str) else value


@breaks("tools.values-survive")
class DeletesItsMarker(JsonCalls):
    def read_call(self, text):
        return super().read_call(text.replace("<call>", ""))


@breaks("tools.stream-agrees")
class OneCallToADelta(Route):
    def updates(self, body, choice, deltas):
        for update in super().updates(body, choice, deltas):
            if body["stream"]:
                del update["delta"]["tool_calls"][1:]
            yield update


@breaks("tools.text-kept")
class DropsLaterText(JsonCalls):
    def read(self, text, is_final):
        content, calls = super().read(text, is_final)
        return (text.partition(self.opening)[0] if calls else content), calls


@breaks("tools.cut-is-reported")
class CallsOutrankLength(Route):
    def finish(self, is_cut, calls):
        return super().finish(is_cut and not calls, calls)


@breaks("tools.calls-distinct")
class IdIsTheName(Route):
    def as_sent(self, index, name, arguments):
        return super().as_sent(index, name, arguments) | {"id": name}


@breaks("reasoning.free-until-end")
class GatesAfterOneToken(Thinking):
    def is_gate_open(self, text):
        return bool(text) or not self.is_on


@breaks("reasoning.enforced-after-end")
class NeverGates(Thinking):
    def is_gate_open(self, text):
        return False


@breaks("reasoning.content-is-the-answer")
class DeletesMarkers(Thinking):
    def split(self, text, is_final):
        thought, answer = super().split(text, is_final)
        if answer and answer.startswith("{"):
            answer = answer.replace(self.start, "") if is_final else ""
        return thought, answer


@breaks("reasoning.stream-agrees")
class LosesTheRestOfADelta(Route):
    def updates(self, body, choice, deltas):
        for update in super().updates(body, choice, deltas):
            if body["stream"] and update["delta"]["reasoning"] and not body.get("tools"):
                update["delta"]["content"] = ""
            yield update


@breaks("reasoning.calls-survive")
class NoGrammarBesideReasoning(Route):
    def grammar(self, body):
        is_paired = body.get("tools") and "chat_template_kwargs" in body
        return None if is_paired else super().grammar(body)
