"""The check of a SQL source's address. Settings need it, so it loads no heavy library."""

from dupwatch.db.foreign import BadSource, checked_url
from dupwatch.worker.config.errors import Refused
from dupwatch.worker.config.options import ReadOptions


def check_source_url(url: str, options: ReadOptions) -> None:
    """To be called before a URL is stored or logged."""
    try:
        checked_url(url)
    except BadSource as fault:
        raise Refused(f"{fault}. Give the password, if any, in {options.password_variable}.") from None
