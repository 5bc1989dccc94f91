"""Serves the grading page on loopback. Its address holds a secret, so no other page or user can answer."""

import json
import secrets
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from threading import Lock
from typing import Any
from urllib.parse import unquote

import cv2
from pydantic import ValidationError, validate_call

from gourd_perception.errors import GourdError
from gourd_perception.label.grader import Grader
from gourd_perception.sources.images import decode_file

PAGE_FILES = {
    "": ("index.html", "text/html"),
    "page.js": ("page.js", "text/javascript"),
    "page.css": ("page.css", "text/css"),
}
CALLS = ("overview", "describe_fruit", "describe_frame", "grade", "reject", "undo", "mend", "add")
LONGEST_REQUEST = 10_000


class GradingServer(ThreadingHTTPServer):
    def __init__(self, grader: Grader, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.grader, self.lock, self.secret = grader, Lock(), secrets.token_urlsafe(16)
        self.calls: dict[str, Callable[..., Any]] = {
            name: validate_call(getattr(grader, name)) for name in CALLS
        }

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.secret}/"


class _Handler(BaseHTTPRequestHandler):
    server: GradingServer

    def do_GET(self) -> None:
        route = self._route()
        if route in PAGE_FILES:
            name, kind = PAGE_FILES[route]
            self._send(
                HTTPStatus.OK, f"{kind}; charset=utf-8", (files(__package__) / "page" / name).read_bytes()
            )
        elif route and (sample := self.server.grader.labelling.samples.get(route.removeprefix("image/"))):
            # Encoded anew, so that the browser sees the upright pixels that the labels are for.
            picture = cv2.imencode(".jpg", decode_file(sample.image, cv2.IMREAD_COLOR))[1]
            self._send(HTTPStatus.OK, "image/jpeg", picture.tobytes(), "private, max-age=3600")
        else:
            self.send_error(HTTPStatus.NOT_FOUND, explain="Open the address that `gourd grade` printed")

    def do_POST(self) -> None:
        if (call := self.server.calls.get(self._route() or "")) is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        try:
            length = min(max(int(self.headers.get("Content-Length", 0)), 0), LONGEST_REQUEST)
            arguments = json.loads(self.rfile.read(length))
            with self.server.lock:
                self.server.grader.labelling.refresh()
                status, reply = HTTPStatus.OK, call(**arguments)
        except (GourdError, OSError, ValidationError, json.JSONDecodeError) as error:
            status, reply = HTTPStatus.BAD_REQUEST, str(error)
        self._send(status, "application/json", json.dumps(reply).encode())

    def log_message(self, format: str, *args: Any) -> None:
        """The addresses hold the secret."""

    def _route(self) -> str | None:
        secret, slash, route = self.path.lstrip("/").partition("/")
        return (
            unquote(route)
            if slash and secrets.compare_digest(secret.encode(), self.server.secret.encode())
            else None
        )

    def _send(self, status: HTTPStatus, kind: str, body: bytes, caching: str = "no-store") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", caching)
        self.send_header("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
        self.end_headers()
        self.wfile.write(body)
