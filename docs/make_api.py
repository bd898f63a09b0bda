"""Writes api.md from the docstrings of the public names: python docs/make_api.py"""

import inspect
import re
import textwrap
from pathlib import Path

import real_jax
from real_jax import analytic

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# API reference

These are the public names of `real_jax` and `real_jax.analytic`. The page is written from their
docstrings, by `make docs`.
"""


def signature_of(function) -> str:
    """Leaves out the annotations, whose text differs between versions of Python."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = getattr(parameter.default, "__name__", None)
        plain = str(parameter.replace(annotation=parameter.empty))
        if default and parameter.default is not parameter.empty:
            plain = f"{parameter.name}={default}"
        if parameter.kind is parameter.KEYWORD_ONLY and not any("*" in p for p in parameters):
            parameters.append("*")
        parameters.append(plain)
    return f"({', '.join(p for p in parameters if p != 'self')})"


def as_markdown(docstring: str) -> str:
    """Turns the sections of a Google-style docstring into lists, and doctests into blocks."""
    blocks = []
    for block in docstring.split("\n\n"):
        title, _, body = block.partition("\n")
        if ">>>" in block:
            example = textwrap.dedent(body if title.endswith(":") else block)
            block = f"```pycon\n{example}\n```"
        elif title in ("Args:", "Attributes:", "Raises:"):
            block = f"{title}\n\n" + re.sub(r"(?m)^    ([*\w]+):", r"- `\1`:", body)
        blocks.append(block)
    return "\n\n".join(blocks)


def entry(name: str, value, level: str) -> list[str]:
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    call = f"    {name}{'' if is_error else signature_of(value)}"
    parts = [f"{level} `{name}`", call, as_markdown(inspect.getdoc(value))]
    for method_name, method in vars(value).items() if inspect.isclass(value) else ():
        if inspect.isfunction(method) and not method_name.startswith("_") and method.__doc__:
            parts += entry(f"{name}.{method_name}", method, level + "#")
    return parts


def render() -> str:
    parts = [INTRODUCTION.strip()]
    for module in (real_jax, analytic):
        parts.append(f"## `{module.__name__}`")
        for name in module.__all__:
            parts += entry(name, getattr(module, name), "###")
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
