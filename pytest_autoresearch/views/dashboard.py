"""A read-only server on loopback: the page, a stream of updates, and one run at a time."""

import re
import secrets
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from pytest_autoresearch.journal.files import SessionFiles
from pytest_autoresearch.model.errors import AutoresearchError
from pytest_autoresearch.views.follow import Follower
from pytest_autoresearch.views.overview import present
from pytest_autoresearch.views.page import live_page, page_details, session_data, to_json

_INTERVAL = 0.5
# A site that points its own name at this address (DNS rebinding) still sends that name.
# Any port will do, so that the page works through `ssh -L`.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_RUN_PATH = re.compile(r"/runs/(\d{1,18})")
_FORBIDDEN = "Open the address that `autoresearch dashboard` printed, with its token."


class Dashboard(ThreadingHTTPServer):
    def __init__(self, files: SessionFiles, port: int) -> None:
        self.follower = Follower(files.root)
        # What cannot be read is refused here, not later in a browser.
        self.follower.current()
        self.closing = threading.Event()
        # Every user of the machine can reach the port.
        self.token = secrets.token_urlsafe(24)
        self._tickets: dict[str, bool] = {}
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise AutoresearchError(
                f"Cannot listen on port {port} ({error}). "
                "Choose another, or leave out --port to get a free one."
            ) from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/?token={self.token}"

    def url_for_one_visit(self) -> str:
        """For a browser's command line, which other users can read for as long as it runs."""
        self._tickets[ticket := secrets.token_urlsafe(24)] = True
        return f"http://127.0.0.1:{self.server_port}/?ticket={ticket}"

    def redeem(self, ticket: str) -> bool:
        return self._tickets.pop(ticket, False)

    def server_close(self) -> None:
        self.closing.set()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Dashboard
    timeout = 60

    def handle(self) -> None:
        # A tab was closed.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not worth a line in the user's terminal."""

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        given = {name: values[0] for name, values in parse_qs(query).items()}
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", _FORBIDDEN)
        elif self.server.redeem(given.get("ticket", "")):
            self._send(HTTPStatus.SEE_OTHER, "text/plain", "", f"/?token={self.server.token}")
        elif not secrets.compare_digest(
            given.get("token", "").encode(), self.server.token.encode()
        ):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", _FORBIDDEN)
        elif path == "/":
            self._send(HTTPStatus.OK, "text/html", live_page())
        elif path == "/events":
            self._stream()
        elif asked := _RUN_PATH.fullmatch(path):
            self._send_run(int(asked[1]))
        else:
            self._send(HTTPStatus.NOT_FOUND, "text/plain", "Not found.")

    def _send_run(self, number: int) -> None:
        try:
            files, session = self.server.follower.current()
            (run,) = page_details(files, [session.run(number)])
        except (AutoresearchError, OSError) as error:
            self._send(HTTPStatus.NOT_FOUND, "text/plain", str(error))
        else:
            self._send(HTTPStatus.OK, "application/json", to_json(run))

    def _stream(self) -> None:
        self._send(HTTPStatus.OK, "text/event-stream", "retry: 1000\n\n")
        sent_session, sent_state = None, None
        while not self.server.closing.is_set():
            # Writing a comment is how a closed tab is noticed.
            events = ":\n\n"
            try:
                files, session = self.server.follower.current()
                if session is not sent_session:
                    events += _event("session", session_data(files, session))
                sent_session, state = session, present(files, session)
            except (AutoresearchError, OSError) as error:
                state = {"running": None, "warnings": [str(error)]}
            if state != sent_state:
                events += _event("present", state)
            sent_state = state
            self.wfile.write(events.encode())
            self.server.closing.wait(_INTERVAL)

    def _send(self, status: HTTPStatus, kind: str, body: str, location: str = "") -> None:
        self.send_response(status)
        if location:
            self.send_header("Location", location)
        self.send_header("Referrer-Policy", "no-referrer")
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.end_headers()
        self.wfile.write(body.encode(errors="replace"))


def _event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {to_json(data)}\n\n"
