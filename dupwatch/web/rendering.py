"""Fills the templates. Every value is escaped."""

from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from dupwatch.terminal import count, shorten

SECTIONS = ("/review", "/clusters", "/models", "/docs", "/login")


def _sentence(text: str) -> Markup:
    """A message with a capital, and with its commands, which are in backticks, set as code."""
    parts = enumerate((text[:1].upper() + text[1:]).split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if place % 2 else part for place, part in parts)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("dupwatch.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    count=count, shorten=shorten, sentence=_sentence, number="{:,}".format, percent="{:.0%}".format
)


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    values.setdefault("collection", None)
    name = getattr(request.state, "collection", None)

    def link(path: str, **query: Any) -> str:
        """An address within the collection in view."""
        given = {key: value for key, value in {"collection": name, **query}.items() if value}
        return f"{path}?{urlencode(given)}" if given else path

    section = next((path for path in SECTIONS if request.scope["path"].startswith(path)), "/")
    values["signed_in"] = request.app.state.site.settings.server.token is not None
    return HTMLResponse(_templates.get_template(template).render(link=link, section=section, **values), status)
