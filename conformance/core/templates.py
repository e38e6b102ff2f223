"""The Jinja templates of scripts and Markdown, named by their path in this package."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .text import markdown

_environment = Environment(
    loader=PackageLoader("conformance", ""),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_environment.filters.update(md=markdown, repr=repr)


def render(template: str, **values: Any) -> str:
    return _environment.get_template(template).render(values)
