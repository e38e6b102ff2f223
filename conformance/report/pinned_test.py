"""A finding's script as a plain pytest test, for a backend's own suite."""

import ast
import re
import textwrap

from ..core.errors import UsageError
from ..core.text import printable

# What a script may change for good, and a test has to put back.
_RESTORED = {
    r'(?m)^( *)os\.environ\[("\w+")\] = (.*)': r"\1monkeypatch.setenv(\2, \3)",
    r"(?m)^( *)(torch\.cuda\.\w+) = (.*)": r'\1monkeypatch.setattr("\2", \3)',
}
_RUN_MAIN = "sys.exit(main())"
_NEEDS_GPU = re.compile(r'raise RuntimeError\("this may fault a GPU.*')


def pinned_test(title: str, script: str) -> str:
    """It fails while the fault is there. Setting the exit status is left to pytest."""
    lines = [line for line in script.rstrip().split("\n") if not line.startswith("sys.excepthook")]
    name = "test_" + "_".join(re.findall("[a-z0-9]+", title.lower())[:10])
    docstring = "    " + repr(printable(title))
    if lines[-1] == _RUN_MAIN:  # cut from an adapter, with a `main` that gives the status
        test = [
            f"def {name}(monkeypatch):",
            docstring,
            '    monkeypatch.setattr(sys, "argv", [""])',
        ]
        return "\n".join([*lines[:-1], *test, "    assert main() == 0", ""])
    if "" not in lines or "\nimport " not in script or "assert " not in script:
        raise UsageError("its script has no assertion to make a test of")
    head = [line for line in lines[: lines.index("")] if not line.startswith("#")]
    body = "\n".join(lines[lines.index("") + 1 :])
    body = body.replace('"--gpu" in sys.argv', "torch.cuda.is_available()")
    body = _NEEDS_GPU.sub('pytest.skip("it needs a GPU")', body)
    for changed, restored in _RESTORED.items():
        body = re.sub(changed, restored, body)
    try:
        used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    except SyntaxError as error:
        raise UsageError(f"its script is not Python: {error}") from error
    standard = [*head[0].removeprefix("import ").split(", "), "pytest"]
    imports = [*(f"import {each}" for each in standard if each in used), *head[1:]]
    return "\n".join(
        [
            *imports,
            "",
            "",
            f"def {name}({'monkeypatch' if 'monkeypatch' in used else ''}):",
            docstring,
            textwrap.indent(body, "    "),
            "",
        ]
    )
