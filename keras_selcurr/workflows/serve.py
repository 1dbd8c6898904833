"""A server on one socket, until a signal ends it."""

import ipaddress
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from keras_selcurr.deploy import require
from keras_selcurr.deploy.location import Location
from keras_selcurr.environment import on_stop
from keras_selcurr.errors import InputError
from keras_selcurr.progress import warn
from keras_selcurr.selection.answers import checked_share


def serve(
    path: Path,
    host: str,
    port: int,
    name: str | None,
    log: Path | None,
    tell: Callable[[str], None],
    check_share: float | None = None,
) -> None:
    require("serve", "starlette", "uvicorn", "prometheus_client")
    from keras_selcurr.deploy.server.app import Service
    from keras_selcurr.deploy.server.records import AnswerLog
    from keras_selcurr.deploy.server.versions import LatestVersion

    name = path.resolve().name if name is None else name
    if not name.strip(".") or set(name) & set("/:"):
        raise InputError(
            f"A model's name needs a letter, and no / or :, got {name!r}. Give --name."
        )
    Location.candidates(path)
    check_share = checked_share(check_share)
    with bound(host, port) as listener:
        answers = AnswerLog(log, has_marks=check_share is not None) if log else None
        app = Service(name, LatestVersion(path), answers, check_share).app()
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            warn("Whoever can reach this address can use the model: there is no password or TLS.")
        url = f"http://{_in_url(address)}:{port}"
        routes = f"Try it:  {url}/\nPredict: {url}/v1/models/{quote(name)}:predict"
        run_server(app, listener, lambda: tell(routes), host)


def run_server(
    app: Any, listener: socket.socket, announce: Callable[[], None], host: str = "localhost"
) -> None:
    """Serve until a signal. On loopback, a request's Host must name loopback or be the `host`.

    Any web site could otherwise point its own name at loopback, and use the server by a browser.
    """
    import uvicorn
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    if ipaddress.ip_address(address := listener.getsockname()[0]).is_loopback:
        names = {"localhost", "127.0.0.1", "::1", address, host}
        app = TrustedHostMiddleware(app, list(map(_in_url, names)), www_redirect=False)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False, ws="none"))

    def stop(_: int) -> None:
        server.should_exit = True

    with on_stop(stop):  # Uvicorn finishes the requests in hand, then repeats the signal
        announce()
        server.run([listener])


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def bound(host: str, port: int, flags: str = "--host or --port") -> socket.socket:
    """Open the listening socket, before the model is loaded, so a port in use shows at once."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"The server cannot listen on {host!r}, port {port}: {error}. Give another {flags}."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
