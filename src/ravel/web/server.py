"""Starting the server."""

import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn

from ravel.errors import RavelError, error_context
from ravel.index.ingest.scan import absolute
from ravel.progress import note
from ravel.search import Gallery
from ravel.threads import one_thread
from ravel.web.app import create_app
from ravel.web.guard import is_loopback
from ravel.web.tokens import Tokens, new_token, server_token


def has_browser() -> bool:
    """Tell whether a graphical browser can be opened.

    On Linux without a display, Python would start a text browser in the terminal.
    """
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        return False
    with suppress(webbrowser.Error):
        return bool(webbrowser.get())
    return False


def serve(
    gallery: Gallery,
    *,
    host: str = "127.0.0.1",
    port: int = 8420,
    roots: Sequence[str | Path] = (),
    allowed_hosts: Sequence[str] = (),
    roles: Mapping[str, Any] | None = None,
    practice: str | None = None,
    browse: bool = False,
    watch: bool = True,
) -> None:
    """Serve the page until interrupted, and print its address once it can be opened."""
    folders, names = [*map(absolute, roots)], {name.lower() for name in allowed_hosts}
    for folder in folders:
        if not Path(folder).is_dir():
            raise RavelError(f"the root {folder} is not a folder")
    with error_context(f"cannot listen on {host}, port {port}"):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    # uvicorn sets this only on a socket of its own. Without it, each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with listener:
        address, port = listener.getsockname()[:2]
        token = server_token()
        if not is_loopback(address):
            names |= {host.lower(), name := socket.gethostname().lower(), f"{name}.local"}
        ticket = new_token()
        tokens = Tokens(token, {ticket})
        app = create_app(
            gallery, roots=folders, tokens=tokens, names=names, roles=roles, practice=practice
        )
        gallery.keep_ready(**roles or {})
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        url = f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/"
        print(f"{url}?token={token}", flush=True)
        note("Open that address in a browser. Ctrl+C stops the server.")
        if browse:  # other accounts can read a command line, so this link works only once
            link = f"{url}?token={ticket}"
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
        if watch:
            app.state.adder.watch()
        config = uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=5)
        with suppress(KeyboardInterrupt), one_thread():  # the setting is the whole process's
            uvicorn.Server(config).run([listener])
        app.state.adder.close()
