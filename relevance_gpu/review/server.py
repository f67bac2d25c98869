"""The review's web application.

Three guards keep other sites and other users out. The Host must be loopback, which defeats DNS
rebinding. An Origin, where the browser sends one, must be our own. And every address starts with
a secret token. Files are asked for by row number, so no request ever names a path.
"""

import json
import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from threading import Lock

from flask import Flask, Response, abort, request
from waitress import create_server
from werkzeug.exceptions import HTTPException

from relevance_gpu.buckets import BUCKETS
from relevance_gpu.data.records import Item, why
from relevance_gpu.errors import InputError
from relevance_gpu.pages.document import render
from relevance_gpu.pages.view import Json, facts
from relevance_gpu.review.actions import ACTIONS, WINDOW
from relevance_gpu.review.filters import Filter
from relevance_gpu.review.media import media_routes, shown_window
from relevance_gpu.review.session import Session
from relevance_gpu.review.similar import Similar, Wanted
from relevance_gpu.review.surroundings import surroundings
from relevance_gpu.review.tabs import TABS, Query, Tabs
from relevance_gpu.store.pictures import Pictures

_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(
    session: Session, token: str, lock: Lock, earlier: Sequence[Path] | None = None
) -> Flask:
    """The application, served under `/token/`. It holds `lock` whenever it works on `session`."""
    app = Flask(__name__, static_folder=None)
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=1 << 16)
    _guard(app, token)
    tabs = Tabs(session, Similar(session, earlier))

    def item_at(row: int) -> Item:
        """An object of this run, or of what `of` names: the examples, or an earlier run."""
        if (run := request.args.get("of", 0, int)) > 0:
            with lock:
                return tabs.similar.item(run, row)
        if request.args.get("of") == "examples":
            with lock:
                detector = session.run.detector
                return (detector.info.examples_among(detector.known).get(row) or abort(404)).item
        return session.stored.item(row) if row < len(session.stored.rows) else abort(404)

    def pictures() -> Pictures:
        if (run := request.args.get("of", 0, int)) > 0:
            with lock:
                return tabs.similar.pictures(run)
        return session.example_pictures if "of" in request.args else session.viewer.pictures

    app.register_blueprint(media_routes(item_at, pictures), url_prefix=f"/{token}")

    @app.get(f"/{token}/")
    def page() -> str:
        return render("#review/review.js")

    def asked_view() -> Json:
        tab, asked = request.args.get("tab", BUCKETS[0]), request.args
        if tab not in TABS:
            abort(404)
        page, key = asked.get("page", 0, int), asked.get("key", None, int)
        return tabs.view(tab, page, key, _query(len(session.stored.rows)))

    @app.get(f"/{token}/view")
    def view() -> Json:
        with lock:
            return asked_view()

    @app.get(f"/{token}/object/<int:row>")
    def enlarged(row: int) -> Json:
        item, window, missing = item_at(row), None, None
        try:
            window = shown_window(item, pictures())
        except (InputError, OSError) as error:  # it can be answered though its file is gone
            missing = why(error)
        about = {"window": window, "missing": missing}
        if "of" in request.args:
            return about | {"image": facts(item)}
        with lock:
            return about | surroundings(session, row, window)

    @app.get(f"/{token}/news")
    def news() -> Json:
        with lock:
            return {"behind": session.behind}

    @app.post(f"/{token}/<any({', '.join(ACTIONS)}):action>")
    def post(action: str) -> Json:
        with lock, session.changing_from(request.headers.get(WINDOW)):
            undone = session.last_change if action == "undo" else None
            message = ACTIONS[action](session)
            about = session.last_change if action == "draw" else undone
            return {"message": message} | ({"row": about.row} if about else {})

    @app.post(f"/{token}/<any(answer, group):action>/view")
    def post_and_view(action: str) -> Response:
        """Two lines of JSON: the view after the change, and then whether that could be saved.

        The page draws the first while the files are being written.
        """
        with ExitStack() as stack:
            stack.enter_context(lock)
            stack.enter_context(session.changing_from(request.headers.get(WINDOW)))
            stack.enter_context(session.saving_afterwards())
            message, shown = ACTIONS[action](session), json.dumps(asked_view())
            save = stack.pop_all().close

        def lines() -> Iterator[str]:
            yield shown + "\n"
            try:
                save()
                outcome = {"saved": True, "message": message}
            except (InputError, OSError) as error:
                outcome = {"saved": False, "message": str(error)}
            yield json.dumps(outcome) + "\n"

        response = Response(lines(), mimetype="application/x-ndjson")
        response.call_on_close(save)  # if the page has gone meanwhile
        return response

    return app


def _query(rows: int) -> Query:
    asked = request.args
    held = asked.get("held", type=lambda text: [int(row) for row in text.split(",")]) or []
    like, run = asked.get("like", None, int), asked.get("of", 0, int)
    return Query(
        Filter(**{each.name: asked.get(each.name) for each in fields(Filter)}),
        Wanted(asked.get("words", ""), like, run, "everywhere" in asked),
        [row for row in held if 0 <= row < rows],
        request.headers.get(WINDOW),
    )


def _guard(app: Flask, token: str) -> None:
    @app.before_request
    def admit() -> None:
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, "Only the review's own page may ask.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(403, "Open the whole address that `relevance-gpu review` printed.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Json, int]:
        return {"message": error.description}, error.code or 500

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> tuple[Json, int]:
        return {"message": str(error)}, 409


def serve(session: Session, port: int, earlier: Sequence[Path] | None = None) -> None:
    """Serve on loopback until interrupted. Port 0 is any that is free."""
    token, lock = secrets.token_urlsafe(16), Lock()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # thumbnails always queue
    app = create_app(session, token, lock, earlier)
    try:
        server = create_server(app, host="127.0.0.1", port=port, threads=8)
    except OSError as error:
        raise InputError(
            f"Port {port} cannot be used: {error.strerror}. Give another --port."
        ) from error
    address = f"http://127.0.0.1:{server.effective_port}/{token}/"
    print(
        f"Open {address}\nAnswers are saved as you give them. Ctrl-C ends the review.", flush=True
    )
    server.run()
    lock.acquire()  # wait for the answer being saved, and let no other begin
