"""The command `serve`."""

import socket
import sys
from contextlib import suppress
from typing import Annotated

from typer import Option

from dupwatch.commands.options import Collection
from dupwatch.terminal import note
from dupwatch.worker.config.errors import Failed, Refused


def serve(
    host: Annotated[str, Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    collection: Collection = "default",
) -> None:
    """Serve the review pages and the HTTP API until stopped."""
    from dupwatch.web.access import is_loopback
    from dupwatch.worker.config.settings import load_settings

    settings = load_settings()
    if settings.server.token is None and not is_loopback(host):
        raise Refused(
            f"other machines can reach {host!r}, so it needs a token:"
            " set DUPWATCH_SERVER__TOKEN to a secret of 16 or more characters"
        )
    import uvicorn

    from dupwatch.web.app import create_app
    from dupwatch.web.site import Site
    from dupwatch.worker.config.logs import log_as_json

    log_as_json(settings)
    app = create_app(Site(settings, settings.open_store(), collection))
    listener = _listen(host, port)
    note(f"Serving at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
    # A check gives up the GIL many times, and waits this long for it while another thread is busy.
    sys.setswitchinterval(0.0005)
    # No access log: addresses hold what people search for.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, ws="none", timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(config)
    with suppress(KeyboardInterrupt):
        server.run([listener])
    if not server.started:
        raise Failed("the server could not start")


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise Failed(f"cannot listen on port {port} of {host}: {error.strerror}. Try --port.") from None
    # Connections inherit this. Without it each answer waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
