"""The adapter for the test parsers. Those of `seeded-chat` are correct, and of `:faulty` not."""

import chat_faults
import seeded_engine
from correct_chat import JsonCalls, Route, Thinking, XmlCalls

serve = seeded_engine.serve
PARSERS = {"tool": {"json": JsonCalls, "xml": XmlCalls}, "reasoning": {"json_think": Thinking}}


def select(variant):
    PARSERS["tool"], PARSERS["reasoning"] = {"json": JsonCalls}, {}
    for fault, clause in chat_faults.SEEDED.items():
        if clause.startswith("tools."):
            PARSERS["tool"][fault.__name__] = fault
        else:
            PARSERS["reasoning"][f"json_{fault.__name__}"] = fault


def describe():
    return seeded_engine.describe()


def parsers():
    return {role: {name: name for name in names} for role, names in PARSERS.items()}


def load_parser(role, name, tokenizer):
    return [Thinking.start, Thinking.end] if role == "reasoning" else None


def start_chat(folder, tool_parser, reasoning_parser):
    chosen = PARSERS["tool"].get(tool_parser), PARSERS["reasoning"].get(reasoning_parser)

    def part(base):
        return next((each for each in chosen if each and issubclass(each, base)), base)

    return part(Route)(folder, part(JsonCalls), part(Thinking))


def chat(server, body, model):
    return server.chat(body, model)
