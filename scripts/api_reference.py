"""Write docs/api.md from the docstrings of the names that `mrfcm` exports."""

import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from textwrap import dedent
from typing import Any

import mrfcm

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
PREFACE = """# API reference

Each name is imported from `mrfcm`. `make api` writes this page from the docstrings, so edit those.
The [glossary](glossary.md) explains the words."""


def reference() -> str:
    """The whole page: functions, then classes, then errors."""
    exported = {name: getattr(mrfcm, name) for name in mrfcm.__all__}
    names = sorted(exported, key=lambda name: (_rank(exported[name]), name))
    contents = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
    sections = (block for name in names for block in _section(name, exported[name]))
    return "\n\n".join([PREFACE, contents, *sections]) + "\n"


def _rank(thing: object) -> int:
    return 1 + issubclass(thing, Exception) if isinstance(thing, type) else 0


def _section(name: str, thing: Any) -> Iterator[str]:
    yield f"## {name}"
    if not (isinstance(thing, type) and issubclass(thing, Exception)):
        yield f"`{name}{_signature(thing)}`"
    yield from _blocks(thing)
    if isinstance(thing, type):
        members = list(_members(thing))
        if members:
            yield "\n".join(members)


def _members(cls: type) -> Iterator[str]:
    """A list item for each documented method and property that this package defines."""
    ours = [each for each in cls.__mro__ if each.__module__.startswith("mrfcm.")]
    for name in dict.fromkeys(name for each in ours for name in vars(each)):
        member = getattr(cls, name, None)
        is_property = inspect.ismethoddescriptor(member) or isinstance(member, property)
        # scikit-learn adds its own methods to each subclass.
        is_method = inspect.isroutine(member) and not is_property
        is_ours = is_property or (is_method and member.__module__.startswith("mrfcm."))
        if name.startswith("_") or not is_ours or not (is_method or inspect.getdoc(member)):
            continue
        title = f"- **`{name}`**" if is_property else f"- **`{name}`**`{_signature(member)}`"
        text = "\n\n".join(_blocks(member))
        yield re.sub(r"\n(?=.)", "\n  ", f"{title}: {text}" if text else title)


def _signature(function: Callable[..., Any]) -> str:
    """Without annotations, which are long and are spelled differently by each Python."""
    parameters = list(inspect.signature(function).parameters.values())
    # Some methods of Map and Study are functions of other modules, and do not say `self`.
    if parameters and parameters[0].name in ("self", "m", "study"):
        del parameters[0]
    bare = [each.replace(annotation=each.empty) for each in parameters]
    return str(inspect.Signature(bare)).replace("<factory>", "...").replace("'", '"')


def _blocks(thing: object) -> Iterator[str]:
    """A docstring's paragraphs as Markdown."""
    for paragraph in filter(None, (inspect.getdoc(thing) or "").split("\n\n")):
        if paragraph.lstrip().startswith(">>>"):
            yield f"```pycon\n{dedent(paragraph)}\n```"
        elif re.match(r"\w+:\n", paragraph):
            items = re.sub(r"^    ([\w, *]+):", r"- `\1`:", paragraph, flags=re.MULTILINE)
            yield re.sub(r"^ +", "  ", items, flags=re.MULTILINE).replace("\n", "\n\n", 1)
        else:
            yield paragraph


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
