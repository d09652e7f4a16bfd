"""Trades the token for a cookie."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import RedirectResponse, Response

from dupwatch.web.access import PASS_COOKIE, PASS_SECONDS, is_token, new_pass
from dupwatch.web.rendering import render
from dupwatch.web.visits import TheSite

router = APIRouter()


@router.get("/login")
def show(request: Request, site: TheSite, then: str = "/") -> Response:
    if site.settings.server.token is None:
        return RedirectResponse("/", 303)
    return render(request, "login.html", then=then, wrong=False)


@router.post("/login")
def sign_in(
    request: Request, site: TheSite, token: Annotated[str, Form()] = "", then: Annotated[str, Form()] = "/"
) -> Response:
    expected = site.settings.server.token
    if expected is None or not is_token(expected, token):
        return render(request, "login.html", 401, then=then, wrong=True)
    # Only a path on this server: "//host" and "/\\host" lead to another.
    response = RedirectResponse(then if re.match(r"/[a-z?]", then) else "/", 303)
    over_https = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(PASS_COOKIE, new_pass(expected), PASS_SECONDS, httponly=True, samesite="lax", secure=over_https)
    return response


@router.post("/logout")
def sign_out() -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(PASS_COOKIE)
    return response
