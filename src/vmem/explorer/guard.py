"""Who may talk to the server, and which visitor each request comes from."""

import ipaddress
import re
import secrets
import socket
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_COOKIE_SECONDS = 400 * 24 * 3600  # the longest that browsers allow


def new_secret() -> str:
    return secrets.token_urlsafe(24)


def digest(text: str) -> str:
    """A name that is safe in a path or a header, and does not give `text` away."""
    return sha256(text.encode(errors="replace")).hexdigest()[:16]


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host == "localhost"


@dataclass(frozen=True)
class Access:
    owner: str
    """The lasting secret of the person who ran the command. Every other visitor is given one of their own."""
    key: str
    """In the owner's link, for this run only."""
    token: str | None
    """In the guests' link. Nothing is served without it, unless only this machine can reach the server."""
    names: frozenset[str]

    @classmethod
    def to(cls, host: str, owner: str, names: Iterable[str] = ()) -> Access:
        """The rules for a server that listens on `host`, and may also be reached by `names`."""
        if is_loopback(host) and not names:
            return cls(owner, new_secret(), None, frozenset())
        machine = socket.gethostname()
        known = frozenset(name.lower() for name in (host, machine, f"{machine}.local", *names))
        return cls(owner, new_secret(), new_secret(), known)

    @property
    def cookie(self) -> str:
        """Cookies ignore ports, so servers with different scenes must not share a name."""
        return f"vmem-{digest('cookie' + self.owner)[:8]}"

    def answers_to(self, host: str) -> bool:
        """Another site can point its own name at this machine, but it cannot have an address as its name."""
        return is_loopback(host) or host in self.names or bool(self.token and _address(host))


class Guard:
    """Middleware that checks Host, Origin and the token, serves the page, and sets `state.secret`."""

    def __init__(
        self, app: ASGIApp, access: Access, page: Path, adopt: Callable[[str], Awaitable[None]]
    ) -> None:
        """`adopt` is told the secret of a guest who has turned out to be the owner."""
        self.app, self.access, self.page, self.adopt = app, access, page, adopt

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                MutableHeaders(scope=message).setdefault("Cache-Control", "no-cache")
            await send(message)

        answer = await self._intercept(HTTPConnection(scope)) or self.app
        if answer is not self.app and scope["type"] == "websocket":
            answer = WebSocketClose()
        await answer(scope, receive, send_with_headers)

    async def _intercept(self, request: HTTPConnection) -> ASGIApp | None:
        access, host = self.access, request.headers.get("host", "").lower()
        if not access.answers_to(re.sub(r":\d+$", "", host).strip("[]")):
            return _refusal("This server does not answer to that name; see --allow-host.", 400)
        if request.headers.get("origin", f"http://{host}").lower() not in (
            f"http://{host}",
            f"https://{host}",
        ):
            return _refusal("Other sites may not use this server.", 403)

        secret = request.cookies.get(access.cookie, "")
        secret = secret if re.fullmatch(r"[\w-]{32}", secret, re.ASCII) else ""
        is_owner, query = _same(secret, access.owner), request.query_params
        has_key = _same(query.get("key"), access.key)
        if access.token and not (has_key or is_owner):
            token = query.get("token") or request.cookies.get(f"{access.cookie}-token")
            if not _same(token, access.token):
                return _refusal("Open the whole link that vmem explore printed, with its token.", 403)
        request.state.secret = secret
        if request.scope["path"] != "/":
            is_public = request.scope["path"].startswith("/page/")
            return None if secret or is_public else _refusal("Allow cookies, and reload the page.", 403)

        # The page itself: hand out the cookies, and keep secrets out of the address bar.
        response = RedirectResponse("/") if query else FileResponse(self.page)
        if has_key and secret and not is_owner:
            await self.adopt(secret)
        self._remember(response, access.cookie, access.owner if has_key else secret or new_secret())
        if access.token:
            self._remember(response, f"{access.cookie}-token", access.token)
        return response

    @staticmethod
    def _remember(response: Response, name: str, value: str) -> None:
        response.set_cookie(name, value, _COOKIE_SECONDS, httponly=True, samesite="lax")


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest(digest(given or ""), digest(secret))


def _refusal(reason: str, status: int) -> Response:
    return PlainTextResponse(reason, status)
