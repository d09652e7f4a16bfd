"""What every request passes through before it reaches a page or the API."""

from urllib.parse import urlencode, urlsplit

from pydantic import SecretStr
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dupwatch.web.access import is_admitted, is_loopback

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
NEEDS_NO_TOKEN = ("/healthz", "/login")


class Guard:
    def __init__(self, app: ASGIApp, token: SecretStr | None) -> None:
        self.app = app
        self.token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if scope["path"].startswith("/static/"):
                    headers["cache-control"] = "no-cache"
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        return await (self._refusal(Request(scope)) or self.app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        if _comes_from_another_site(request):
            return JSONResponse({"detail": "Requests from other sites are refused."}, 403)
        if self.token is None:
            # A site can point its own name at 127.0.0.1. With a token that gains it nothing.
            if is_loopback(_host_name(request)):
                return None
            return JSONResponse({"detail": "With no token, this server answers only to localhost."}, 403)
        path = request.scope["path"]
        if path in NEEDS_NO_TOKEN or path.startswith("/static/") or is_admitted(self.token, request):
            return None
        if "text/html" in request.headers.get("accept", ""):
            page = urlsplit(str(request.url) if request.method == "GET" else request.headers.get("referer", "/"))
            wanted = f"{page.path}?{page.query}".rstrip("?")
            return RedirectResponse(f"/login?{urlencode({'then': wanted})}", 303)
        detail = "Send the server's token as `Authorization: Bearer TOKEN`."
        return JSONResponse({"detail": detail}, 401, {"www-authenticate": "Bearer"})


def _host_name(request: Request) -> str:
    host = request.headers.get("host", "")
    name, _, port = host.rpartition(":")
    return (name if port.isdigit() else host).strip("[]")


def _comes_from_another_site(request: Request) -> bool:
    """Following a link is allowed: the site that holds the link cannot see the page."""
    headers = request.headers
    if "sec-fetch-site" in headers:
        follows_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        return headers["sec-fetch-site"] not in ("same-origin", "none") and not follows_link
    # Browsers send only Origin over plain HTTP to another machine. Programs send neither.
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
