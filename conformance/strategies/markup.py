"""Tag markup that constraints and vocabularies both draw on, so that tokens cut across tags."""

MARKUP_ALPHABET = "<f>"

# A trigger, the rest of its opening, and its end.
TAG_STYLES = [
    ("<function=", "get>", "</function>"),
    ("<tool_call>", "\n", "</tool_call>"),
    ("[TOOL]", "", "[/TOOL]"),
    ("```json", "\n", "```"),
    ("«call", "»", "«end»"),
]
