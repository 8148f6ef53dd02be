"""Checking each request's host name, origin, rate and token."""

import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

import limits
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ravel.web.tokens import Tokens

# For each client address. A page of results reads some dozens of thumbnails.
READS, CHANGES, WRONG_TOKENS = map(limits.parse, ("12000/minute", "1200/minute", "60/minute"))

_ADVICE = "open the link that `ravel serve` printed, with its token"
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; media-src 'self' blob:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # what the index forgets must not live on in a browser
}


def is_loopback(host: str) -> bool:
    return host == "localhost" or (_is_address(host) and ipaddress.ip_address(host).is_loopback)


@dataclass
class Guard:
    """Middleware that refuses foreign, too frequent and unauthenticated requests.

    `names` are the host names that the server goes by, besides the loopback ones.
    """

    app: ASGIApp
    tokens: Tokens
    names: Collection[str]

    def __post_init__(self) -> None:
        self._rates = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        instead = self._check(Request(scope)) if scope["type"] == "http" else None
        await (instead or self.app)(scope, receive, with_headers)

    def _check(self, request: Request) -> Response | None:
        headers, reading = request.headers, request.method in ("GET", "HEAD")
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return _refusal(400, "this server does not go by that name: see --allow-host")
        opening = reading and request.scope["path"] == "/"  # a link from elsewhere may lead here
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not opening
        origins = (f"http://{host}", f"https://{host}")
        if foreign or headers.get("origin", origins[0]).lower() not in origins:
            return _refusal(403, "another site may not use this server")
        client = request.client.host if request.client else ""
        if not self._rates.hit(READS if reading else CHANGES, client):
            return _refusal(429, "too many requests: wait a minute")
        return self._check_token(request, client, opening)

    def _check_token(self, request: Request, client: str, opening: bool) -> Response | None:
        cookie = f"ravel-{request.scope['server'][1]}"  # cookies do not tell ports apart
        linked = request.query_params.get("token") if opening else None
        bearer = request.headers.get("authorization", "").partition(" ")[2]
        given = linked or bearer or request.cookies.get(cookie, "")
        if not self.tokens.admit(given):
            # The right token always passes: on loopback, a stale tab shares its owner's address.
            if not self._rates.hit(WRONG_TOKENS, client):
                return _refusal(429, "too many wrong tokens: wait a minute")
            if opening:  # a person, in a browser
                return PlainTextResponse(f"To use Ravel, {_ADVICE}.", 401, _CHALLENGE)
            return _refusal(401, _ADVICE)
        if not linked:
            return None
        response = RedirectResponse("./", 303)  # so that the token leaves the address bar
        response.set_cookie(
            cookie, self.tokens.lasting, httponly=True, secure=request.url.scheme == "https"
        )
        return response

    def _is_ours(self, host: str) -> bool:
        """Tell whether a Host header names this server.

        DNS rebinding can point a stranger's name at this machine, but not a bare address.
        """
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return is_loopback(name) or name in self.names or _is_address(name)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _refusal(status: int, cause: str) -> Response:
    extra = {401: _CHALLENGE, 429: {"Retry-After": "60"}}
    return JSONResponse({"error": cause}, status, extra.get(status))
