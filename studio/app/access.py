"""Access control for every request: password, host, origin and allowed paths."""

import base64
import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "pollen-studio"
_TEN_YEARS_S = 315_360_000
LOOPBACK = ("127.0.0.1", "localhost", "::1")
# Gradio's own file, upload and proxy routes are left out on purpose.
_ALLOWED_PATHS = re.compile(
    r"/|/config|/theme\.css|/favicon\.ico|/manifest\.json|/(assets|static|svelte|studio)/.+"
    r"|/gradio_api/(info|app_id|queue/(join|data)|heartbeat/\w+)"
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class AccessMiddleware:
    """Refuse forbidden requests, add security headers, and set the cookie that names a user."""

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
                if scope["path"] == "/":  # Renew the cookie, since browsers cap its lifetime.
                    name = request.cookies.get(COOKIE) or secrets.token_hex(16)
                    attributes = f"Max-Age={_TEN_YEARS_S}; Path=/; HttpOnly; SameSite=Lax"
                    headers.append("Set-Cookie", f"{COOKIE}={name}; {attributes}")
                if scope["path"] == "/" or scope["path"].startswith("/studio/"):
                    headers["Cache-Control"] = "no-store"
            await send(message)

        return await self._app(scope, receive, with_headers)

    def _refusal(self, request: HTTPConnection) -> Response | None:
        if self._password and not self._password_matches(request.headers.get("authorization", "")):
            challenge = {"WWW-Authenticate": 'Basic realm="Pollen Studio", charset="UTF-8"'}
            return PlainTextResponse("This studio needs its password.", 401, challenge)
        # Block DNS rebinding (a foreign host name) and cross-site requests (a foreign origin).
        foreign_host = not self._password and request.url.hostname not in LOOPBACK
        origin = request.headers.get("origin")
        if foreign_host or (origin and origin.partition("://")[2] != request.headers.get("host")):
            return PlainTextResponse("Open the studio at the address that it printed.", 403)
        if not _ALLOWED_PATHS.fullmatch(request.scope["path"]):
            return PlainTextResponse("There is nothing here.", 404)
        return None

    def _password_matches(self, authorisation: str) -> bool:
        """Check the password in a Basic Authorization header. The user name is ignored."""
        try:
            given = base64.b64decode(authorisation.partition(" ")[2]).partition(b":")[2]
        except ValueError:
            return False
        return secrets.compare_digest(given, (self._password or "").encode())
