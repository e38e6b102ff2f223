"""A correct Chat route, with correct parsers. Its masks are xgrammar's."""

import json
import re
from contextlib import suppress
from itertools import chain, count

import jsonschema
import xgrammar
from transformers import AutoTokenizer

IDS = count()


def held_back(text, marker):
    """The text without an end that may become the marker."""
    longest = max(n for n in range(len(marker)) if text.endswith(marker[:n]))
    return text[: len(text) - longest]


class JsonCalls:
    opening, style, closing = "<call>", "json", "}</call>"

    def __init__(self, body):
        self.body = body
        self.tools = {each["function"]["name"]: each["function"] for each in body.get("tools", [])}

    def begin(self, name):
        return f'<call>{{"name": "{name}", "arguments": '

    def calls_format(self, forced):
        choice = self.body["tool_choice"]
        names = [choice["function"]["name"]] if isinstance(choice, dict) else self.tools
        tags = [
            {"type": "tag", "begin": self.begin(name), "end": self.closing}
            | {"content": {"type": "json_schema", "json_schema": schema, "style": self.style}}
            for name in names
            for schema in [self.tools[name].get("parameters", {"type": "object"})]
        ]
        only_one = not self.body.get("parallel_tool_calls", True)
        options = {"at_least_one": forced, "stop_after_first": only_one}
        return {"type": "triggered_tags", "triggers": [self.opening], "tags": tags, **options}

    def grammar(self):
        choice, answer = self.body.get("tool_choice", "none"), self.body.get("response_format")
        answer = answer and {"type": "json_schema", "json_schema": answer["json_schema"]["schema"]}
        if choice == "none":
            return answer
        if choice != "auto":
            return self.calls_format(forced=True)
        if answer:
            return {"type": "or", "elements": [self.calls_format(forced=True), answer]}
        is_free = self.body.get("parallel_tool_calls", True)
        is_strict = any(each.get("strict") for each in self.tools.values())
        return self.calls_format(forced=False) if is_strict or not is_free else None

    def read(self, text, is_final):
        """The content and the whole calls so far."""
        if self.body.get("tool_choice", "none") == "none" or text.startswith("{"):
            return text, []
        content, calls = "", []
        while self.opening in text:
            before, _, text = text.partition(self.opening)
            content += before
            if not (found := self.read_call(text)):
                return content, calls
            call, text = found
            calls.append(call)
        return content + (text if is_final else held_back(text, self.opening)), calls

    def read_call(self, text):
        with suppress(ValueError):
            call, end = json.JSONDecoder().raw_decode(text)
            if text[end:].startswith("</call>"):
                return (call["name"], call["arguments"]), text[end + len("</call>") :]
        return None


class XmlCalls(JsonCalls):
    """Its values are bare text, so only the schema says what they are."""

    opening, style, closing = "<function=", "qwen_xml", "</function>"

    def begin(self, name):
        return f"<function={name}>"

    def read_call(self, text):
        member = r"\s*<parameter=([^>]*)>((?:(?!</parameter>).)*)</parameter>"
        if not (found := re.match(rf"([^>]*)>((?:{member})*)\s*</function>", text, re.DOTALL)):
            return None
        schema = self.tools[found[1]].get("parameters", {})
        pairs = re.findall(member, found[2], re.DOTALL)
        return (found[1], {k: self.value(schema, k, v) for k, v in pairs}), text[found.end() :]

    def value(self, schema, key, text):
        own = schema.get("properties", {}).get(key, schema.get("additionalProperties", {}))
        readings = [text, *(each for each in own.get("enum", ()) if str(each) in text)]
        with suppress(ValueError):
            if not isinstance(parsed := json.loads(text), str):
                readings.insert(0, parsed)
        validator = jsonschema.Draft202012Validator(own | {"$defs": schema.get("$defs", {})})
        return next(filter(validator.is_valid, readings), text)


class Thinking:
    start, end = "<think>", "</think>"

    def __init__(self, body):
        self.is_on = body.get("chat_template_kwargs", {}).get("thinking")

    def split(self, text, is_final):
        """The reasoning, and what follows it, which is None until it has ended."""
        if not self.is_on:
            return "", text
        thought, end, rest = text.removeprefix(self.start).partition(self.end)
        if end:
            return thought, rest
        if not is_final:
            thought = "" if self.start.startswith(text) else held_back(thought, self.end)
        return thought, None

    def is_gate_open(self, text):
        return self.split(text, False)[1] is not None


class Route:
    def __init__(self, folder, calls, thinking):
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.calls, self.thinking = calls, thinking
        vocabulary = xgrammar.TokenizerInfo.from_huggingface(self.tokenizer)
        self.compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1)

    def chat(self, body, model):
        grammar = self.grammar(body)
        tag = grammar and json.dumps({"type": "structural_tag", "format": grammar})
        try:
            model.begin(tag and ["structural_tag", tag])
            said = [
                model.deltas(n, self.generate(body, tag, model, n)) for n in range(body.get("n", 1))
            ]
        except ValueError as error:
            return 400, str(error)
        if not body["stream"]:
            choices = [
                next(self.updates(body, n, [[*chain(*each)]])) for n, each in enumerate(said)
            ]
            for each in choices:
                each["message"] = each.pop("delta")
            return 200, json.dumps({"choices": choices})
        updates = (each for n, deltas in enumerate(said) for each in self.updates(body, n, deltas))
        return 200, "".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in updates)

    def grammar(self, body):
        return self.calls(body).grammar()

    def generate(self, body, tag, model, choice):
        matcher = tag and xgrammar.GrammarMatcher(self.compiler.compile_structural_tag(tag))
        mask, tokens = xgrammar.allocate_token_bitmask(1, len(self.tokenizer)), []
        is_open = False
        while len(tokens) < body["max_tokens"] and model.eos not in tokens:
            is_open = is_open or self.thinking(body).is_gate_open(self.tokenizer.decode(tokens))
            if applies := matcher and is_open:
                matcher.fill_next_token_bitmask(mask)
            tokens += model.verify(choice, len(tokens), [], applies and [mask.numpy().tobytes()])
            if applies:
                matcher.accept_token(tokens[-1])
        return tokens

    def updates(self, body, choice, deltas):
        parser, tokens, sent = self.calls(body), [], ("", "", [])
        for number, delta in enumerate(deltas, 1):
            tokens += delta
            is_final = number == len(deltas)
            text = self.tokenizer.decode(tokens, skip_special_tokens=True)
            thought, answer = self.thinking(body).split(text, is_final)
            content, calls = parser.read(answer or "", is_final)
            message = {"reasoning": thought[len(sent[0]) :], "content": content[len(sent[1]) :]}
            new = list(enumerate(calls))[len(sent[2]) :]
            message["tool_calls"] = [self.as_sent(index, *call) for index, call in new]
            sent = thought, content, calls
            is_cut = tokens[-1] != self.tokenizer.eos_token_id
            finish = self.finish(is_cut, calls) if is_final else None
            yield {"index": choice, "delta": message, "finish_reason": finish}

    def finish(self, is_cut, calls):
        return "length" if is_cut else "tool_calls" if calls else "stop"

    def as_sent(self, index, name, arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {"index": index, "id": f"call-{next(IDS)}", "function": function}
