"""One request for a forced call, and the way in which the model is pushed."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from ..chat.case import Chat, Tool, closed

# They leave so few choices that any model finishes a call.
TOOLS = (
    Tool("report", closed({"ok": {"type": "boolean"}})),
    Tool("rate", closed({"stars": {"enum": [1, 2]}})),
)


class ToolProbe(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag="tools"):
    tool_choice: Literal["required", "named"] = "required"
    pushes_stop: bool = False  # so that the model ends its turn wherever the masks let it
    max_tokens: Annotated[int, Meta(ge=1, le=128)] = 128
    stream: bool = False  # the reply is then compared with an unstreamed one

    @property
    def chat(self) -> Chat:
        return Chat(((),), TOOLS, self.tool_choice, strict=True)
