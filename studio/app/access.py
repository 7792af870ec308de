"""Who may ask for what. Every request passes here first."""

import base64
import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "pollen-studio"
_TEN_YEARS = 315_360_000
LOOPBACK = ("127.0.0.1", "localhost", "::1")
# Gradio's own routes for files, uploads and proxies are not among these.
_OPEN = re.compile(
    r"/|/config|/theme\.css|/favicon\.ico|/manifest\.json|/(assets|static|svelte|studio)/.+"
    r"|/gradio_api/(info|app_id|queue/(join|data)|heartbeat/\w+)"
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class AccessMiddleware:
    """Also gives each browser the cookie by which its grains and models are told from others'."""

    def __init__(self, app: ASGIApp, password: str | None) -> None:
        self._app, self._password = app, password

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        if refusal := self._refusal(request):
            return await refusal(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if scope["path"] == "/":  # Sent each time, since browsers cap a cookie's age.
                    name = request.cookies.get(COOKIE) or secrets.token_hex(16)
                    lasting = f"Max-Age={_TEN_YEARS}; Path=/; HttpOnly; SameSite=Lax"
                    headers.append("Set-Cookie", f"{COOKIE}={name}; {lasting}")
                if scope["path"] == "/" or scope["path"].startswith("/studio/"):
                    headers["Cache-Control"] = "no-store"
            await send(message)

        return await self._app(scope, receive, with_headers)

    def _refusal(self, request: HTTPConnection) -> Response | None:
        if self._password and not self._knows(request.headers.get("authorization", "")):
            ask = {"WWW-Authenticate": 'Basic realm="Pollen Studio", charset="UTF-8"'}
            return PlainTextResponse("This studio needs its password.", 401, ask)
        # Another site could point a name of its own at this machine, or post from its own page.
        stranger = not self._password and request.url.hostname not in LOOPBACK
        origin = request.headers.get("origin")
        if stranger or (origin and origin.partition("://")[2] != request.headers.get("host")):
            return PlainTextResponse("Open the studio at the address that it printed.", 403)
        if not _OPEN.fullmatch(request.scope["path"]):
            return PlainTextResponse("There is nothing here.", 404)
        return None

    def _knows(self, authorisation: str) -> bool:
        """Any user name will do."""
        try:
            given = base64.b64decode(authorisation.partition(" ")[2]).partition(b":")[2]
        except ValueError:
            return False
        return secrets.compare_digest(given, (self._password or "").encode())
