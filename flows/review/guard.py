"""Who may talk to the server, and what the browser may do with its answers."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Every path starts with a secret, since loopback is open to all users of a machine.

    It is not a cookie, because a browser would send that to their servers on other ports too.
    """

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app, self._secret = app, secret.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        refusal = self._refusal(scope)
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        # Any port will do, so that the page works through an SSH tunnel. Any other name may be DNS rebinding.
        if (host := headers.get("host", "")).partition(":")[0] not in ("127.0.0.1", "localhost"):
            return "This server answers to 127.0.0.1 and localhost only."
        if not secrets.compare_digest(scope["path"][1:].partition("/")[0].encode(), self._secret):
            return "Open the whole address that `mapstrata review` printed. It is new at each start."
        if scope["method"] not in ("GET", "HEAD") and headers.get("origin") != f"http://{host}":
            return "Changes are taken only from the review page itself."
        return None
