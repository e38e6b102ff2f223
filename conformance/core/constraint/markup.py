"""How each model's markup writes a tool's parameters, spelled out in plainer formats."""

from itertools import permutations

from . import formats
from .formats import AnyText, ConstString, Format, Or, Parameters, Sequence, Tag
from .pattern import Chars, Repeat
from .plain import Json, Regex

_SPACE = Regex(Repeat(Chars(("  ", "\t\n", "\r\r")), 0, None))
_MINIMAX = "]<]minimax[>["
_DSML = "\uff5cDSML\uff5c"


def _markup(style: formats.Style, key: str, kind: str) -> tuple[list[str], str]:
    """The opening of a value, split wherever white space is allowed, and its closing."""
    is_text = kind == "string"
    match style:
        case "qwen_xml":
            return [f"<parameter={key}>"], "</parameter>"
        case "minimax_xml":
            return [f'<parameter name="{key}">'], "</parameter>"
        case "minimax_m3_xml":
            return [f"{_MINIMAX}<{key}>"], f"{_MINIMAX}</{key}>"
        case "deepseek_xml" | "deepseek_v4_1_xml":
            name = _DSML + ("parameter" if style == "deepseek_xml" else " parameter")
            return [f'<{name} name="{key}" string="{str(is_text).lower()}">'], f"</{name}>"
        case "glm_xml":
            return [f"<arg_key>{key}</arg_key>", "<arg_value>"], "</arg_value>"
        case "cohere_xml":
            named = "raw" if is_text else "json"
            return [f'<cofl:value name="{key}" type="{named}">'], "</cofl:value>"
        case "kimi_k3_xml":
            named = "number" if kind == "integer" else kind
            opening = f'<|open|>argument key="{key}" type="{named}"<|sep|>'
            return [opening], "<|close|>argument<|sep|>"
        case "gemma":
            quote = '<|"|>' if is_text else ""
            return [key, ":", quote], quote


def spelled_out(parameters: Parameters, loosely: bool) -> Format:
    """`loosely` adds what the styles leave open: white space, and any order of keys."""
    style, space = parameters.style, [_SPACE] if loosely else []
    before, between, after = ("{", ",", "}") if style == "gemma" else ("", "", "")
    excludes = (_MINIMAX,) if style == "minimax_m3_xml" and not loosely else ()

    def member(index: int, key: str, kind: str) -> list[Format]:
        (*opening, begin), end = _markup(style, key, kind)
        value = AnyText(excludes) if kind == "string" else Json({"type": kind})
        spaced: list[Format] = []
        for mark in (between if index else before, *opening):
            spaced += [ConstString(mark), *space]
        return [*spaced, Tag(begin, value, end), *space]

    def in_order(types: tuple[tuple[str, str], ...]) -> Format:
        members = (part for index, each in enumerate(types) for part in member(index, *each))
        return Sequence((*members, ConstString(after)))

    orders = permutations(parameters.types) if loosely else [parameters.types]
    return Or(tuple(map(in_order, orders)))
