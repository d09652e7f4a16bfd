"""Who may come in: anyone on this machine, or else whoever has the token."""

import hmac
import ipaddress
import time

from pydantic import SecretStr
from starlette.requests import Request

PASS_COOKIE = "dupwatch_pass"
PASS_SECONDS = 14 * 24 * 3600


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_token(token: SecretStr, offered: str) -> bool:
    return _same(token.get_secret_value(), offered)


def new_pass(token: SecretStr) -> str:
    """What a browser keeps in place of the token: its cookies also go to the host's other ports."""
    return _signed(token, str(int(time.time()) + PASS_SECONDS))


def is_admitted(token: SecretStr, request: Request) -> bool:
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return is_token(token, offered.strip())
    shown = request.cookies.get(PASS_COOKIE, "")
    expiry = shown.partition(".")[0]
    return _same(_signed(token, expiry), shown) and int(expiry) > time.time()


def _signed(token: SecretStr, expiry: str) -> str:
    return f"{expiry}.{hmac.digest(token.get_secret_value().encode(), expiry.encode(), 'sha256').hex()}"


def _same(expected: str, offered: str) -> bool:
    return hmac.compare_digest(expected.encode(), offered.encode(errors="replace"))
