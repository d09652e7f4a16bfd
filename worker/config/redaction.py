"""Keeps passwords out of job rows, logs and webhooks."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from pydantic import SecretStr

from dupwatch.worker.config.settings import Settings

# Anything shorter would match inside ordinary words.
SHORTEST_SECRET = 4

_PASSWORD_IN_URL = re.compile(r"(://[^\s:/]*:)(\S+)(?=@)")
_PASSWORD_PARAMETER = re.compile(r"(\b(?:password|passwd|pwd)=)([^\s&;]+)", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"DUPWATCH_SOURCE_\w+|DUPWATCH_\w*TOKEN|\w*PASSWORD")


def redact(text: str, settings: Settings) -> str:
    for secret in sorted(set(_secrets(settings)), key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _PASSWORD_PARAMETER.sub(r"\1***", _PASSWORD_IN_URL.sub(r"\1***", text))


def _secrets(settings: Settings) -> Iterator[str]:
    yield from (value for name, value in os.environ.items() if _SECRET_VARIABLE.fullmatch(name))
    if settings.webhook_url is not None:
        yield settings.webhook_url.get_secret_value()  # its path is often the only key
    for _, setting in settings:
        if isinstance(setting, SecretStr):
            for pattern in (_PASSWORD_IN_URL, _PASSWORD_PARAMETER):
                for _, password in pattern.findall(setting.get_secret_value()):
                    yield from (password, unquote(password))
