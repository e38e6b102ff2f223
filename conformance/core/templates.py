"""The Jinja templates of scripts and Markdown, named by their path in this package."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from .text import markdown, markdown_with_code

_environment = Environment(
    loader=PackageLoader("conformance", ""),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_environment.filters.update(md=markdown, md_with_code=markdown_with_code, repr=repr)


def render(template: str, **values: Any) -> str:
    return _environment.get_template(template).render(values)
