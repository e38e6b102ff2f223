"""The parameters that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Depth(StrEnum):
    quick = "quick"
    standard = "standard"
    deep = "deep"


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


_TARGET_HELP = (
    "NAME (installed here), NAME==VERSION (installed on demand), NAME@PYTHON, exec@PROGRAM, "
    "or a server: openai@URL, llamacpp@URL."
)

AllowCrash = Annotated[
    bool, typer.Option("--allow-crash", help="Also send probes that can take a server down.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]
CasePath = Annotated[Path, typer.Argument(metavar="CASE.json", help="A finding's case.")]
DeviceOption = Annotated[
    Device, typer.Option(help="Where kernels run. Only `cuda` uses a GPU, which some calls fault.")
]
Jobs = Annotated[int, typer.Option(metavar="N", min=1, help="How many processes to use.")]
OneTarget = Annotated[str, typer.Option(metavar="T", help=_TARGET_HELP)]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where its files go.")]
Targets = Annotated[
    list[str] | None,
    typer.Option(metavar="T", help=f"{_TARGET_HELP} Repeatable. Default: all that are installed."),
]
