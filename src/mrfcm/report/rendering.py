"""Templates into HTML that needs no other file, and in which users' text stays text."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from importlib.resources import files

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from mrfcm.errors import setting
from mrfcm.report import style

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def render(template: str, view: object) -> str:
    """A fragment of HTML. The template knows what it shows as `view`."""
    return _environment().get_template(template).render(view=view)


def render_page(
    template: str, view: object, data: object, library: str | None, scripts: Sequence[str]
) -> str:
    """A whole page, with a bundled `library`, our `scripts`, and the `data` that they read."""
    if library is None:
        about = {"policy": POLICY, "library": None, "version": version("mrfcm")}
        return _environment().get_template(template).render(view=view, **about)
    ours = "\n".join(_read(f"static/{name}.js") for name in ("dom", *scripts))
    codes = [_read(f"vendor/{library}/{library}.min.js"), f'"use strict";\n{ours}']
    # The page may run these scripts and nothing else, and may fetch nothing.
    allowed = " ".join(f"'sha256-{_digest(code)}'" for code in codes)
    page = _environment().get_template(template)
    return page.render(
        view=view,
        data=msgspec.to_builtins(data, enc_hook=lambda array: array.tolist()),
        scripts=[Markup(code) for code in codes],
        policy=f"{POLICY}; script-src {allowed}",
        library=library,
        licence=_read(f"vendor/{library}/LICENSE"),
        version=version("mrfcm"),
    )


def breakable(name: str) -> Markup:
    """Let a long name wrap between its words."""
    return escape(name).replace("_", Markup("_<wbr>"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("mrfcm.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    formats = (
        style.fixed,
        style.signed,
        style.percent,
        style.share,
        style.sentence,
        style.counted,
        breakable,
    )
    environment.filters |= {each.__name__: each for each in formats}
    environment.globals |= {"palette": style, "setting": setting, "style": _style, "zip": zip}
    # Unlike the standard encoder, this one writes null for NaN, which a browser can parse.
    environment.policies["json.dumps_function"] = lambda data: msgspec.json.encode(data).decode()
    environment.policies["json.dumps_kwargs"] = {}
    return environment


def _style(name: str) -> Markup:
    return Markup(_read(f"static/{name}.css"))


def _read(path: str) -> str:
    return files("mrfcm.report").joinpath(path).read_text(encoding="utf-8")


def _digest(code: str) -> str:
    return base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
