"""The page's addresses. All lie under the token, so no cookie is needed and no other site can guess one."""

import re
import secrets
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, abort, request, send_file, send_from_directory
from werkzeug.exceptions import HTTPException

from macstate.core.errors import InputError, choose
from macstate.web import forms
from macstate.web.jobs import Jobs
from macstate.web.runs import ACTIVE, NoSuchRun, Runs

PIECE_BYTES = 16 << 20
_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_RESULT_POLICY = "sandbox allow-scripts allow-downloads; frame-ancestors 'self'"
_BESIDE_A_MATRIX = re.compile(r"(?i).*(features|genes|barcodes|cells)\.(tsv|txt|csv)(\.\w+)?")


def create_app(runs: Runs, jobs: Jobs, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    app.register_blueprint(_routes(runs, jobs), url_prefix="/<token>")

    @app.url_value_preprocessor
    def admit(endpoint: str | None, values: Any) -> None:
        given = (values or {}).pop("token", "")
        foreign = request.origin not in (None, request.host_url.rstrip("/"))
        if foreign or not secrets.compare_digest(given.encode(), token.encode()):
            abort(403, "Open the whole address that `macstate serve` printed. It changes at every start.")

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers.setdefault("Content-Security-Policy", _PAGE_POLICY)
        response.headers.update(
            {"Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
        )
        return response

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> tuple[dict[str, str], int]:
        message = f"Cannot write to {runs.folder}: {error.strerror}." if isinstance(error, OSError) else str(error)
        return {"error": message}, 404 if isinstance(error, NoSuchRun) else 400

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[dict[str, Any], Any]:
        return {"error": error.description}, error.code

    return app


def _routes(runs: Runs, jobs: Jobs) -> Blueprint:
    page = Blueprint("page", __name__)

    def results(run: str) -> Path:
        if (record := runs.get(run))["status"] != "done":
            raise NoSuchRun("This run has no results.")
        return runs.path(run) / "out" / record["analysis"]

    def idle(run: str) -> None:
        if runs.get(run)["status"] in ACTIVE:
            raise InputError("This run is still going. Cancel it first.")

    @page.get("/")
    @page.get("/<name>")
    def static(name: str = "index.html") -> Response:
        # Windows may have any type registered for these endings.
        kind = {".js": "text/javascript", ".css": "text/css"}.get(Path(name).suffix)
        return send_from_directory("static", name, mimetype=kind)

    @page.get("/forms")
    def offered() -> dict[str, Any]:
        kinds = {kind: [forms.form(name) for name in names] for kind, names in forms.OFFERED.items()}
        return {"kinds": kinds, "piece_bytes": PIECE_BYTES, "most_bytes": runs.most_bytes, "folder": str(runs.folder)}

    @page.get("/runs")
    def listed() -> list[dict[str, Any]]:
        return runs.all()

    @page.post("/runs")
    def create() -> dict[str, Any]:
        return runs.create()

    @page.get("/runs/<run>")
    def show(run: str) -> dict[str, Any]:
        record = runs.get(run)
        done = record["status"] == "done"
        return record | {"results": sorted(file.name for file in results(run).glob("[!.]*")) if done else []}

    @page.delete("/runs/<run>")
    def delete(run: str) -> dict[str, Any]:
        jobs.cancel(run)
        runs.delete(run)
        return {}

    @page.put("/runs/<run>/files/<role>")
    def upload(run: str, role: str) -> dict[str, Any]:
        idle(run)
        offset, size = (request.args.get(name, -1, int) for name in ("offset", "size"))
        runs.receive(run, role, request.args.getlist("name"), offset, size, request.stream)
        return runs.get(run)

    @page.delete("/runs/<run>/files/<role>")
    def take_back(run: str, role: str) -> dict[str, Any]:
        idle(run)
        runs.remove(run, role)
        return runs.get(run)

    @page.post("/runs/<run>/detect")
    def detect(run: str) -> dict[str, Any]:
        asked, files = request.get_json(), _inputs(runs.get(run))
        if not files["data"]:
            raise InputError("This run has no data. Drop a file first.")
        kind = asked.get("kind") and choose(asked["kind"], forms.OFFERED, "kind of data")
        options = forms.corrections(kind, asked.get("values", {}), files) if kind else {}
        sheet = {"samples": files["samples"][0]} if files.get("samples") else {}
        return jobs.detect(run, options | sheet | {"data": files["data"], "kind": kind})

    @page.post("/runs/<run>/start")
    def start(run: str) -> dict[str, Any]:
        asked = request.get_json()
        analysis, values = forms.offered(str(asked.get("analysis"))), asked.get("values", {})
        words = forms.arguments(analysis, values, _inputs(runs.get(run)))
        jobs.start(run, [*analysis.split(), *words], analysis=analysis, values=values, **forms.repeat(analysis, words))
        return show(run)

    @page.post("/runs/<run>/cancel")
    def cancel(run: str) -> dict[str, Any]:
        jobs.cancel(run)
        return show(run)

    @page.get("/runs/<run>/out/<name>")
    def result(run: str, name: str) -> Response:
        response = send_from_directory(results(run), name, as_attachment=name != "report.html")
        response.headers["Content-Security-Policy"] = _RESULT_POLICY
        return response

    @page.get("/runs/<run>/results.zip")
    def everything(run: str) -> Response:
        folder, packed = results(run), tempfile.TemporaryFile(dir=runs.folder)  # noqa: SIM115
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for file in folder.glob("[!.]*"):
                archive.write(file, file.name)
        packed.seek(0)
        return send_file(packed, "application/zip", True, f"macstate-{folder.name.replace(' ', '-')}.zip")

    return page


def _inputs(record: dict[str, Any]) -> dict[str, list[str]]:
    """A Matrix Market file finds its lists of genes and barcodes by itself."""
    data = record["files"].get("data", [])
    if any(".mtx" in name.lower() for name in data):
        data = [name for name in data if not _BESIDE_A_MATRIX.fullmatch(name)]
    return record["files"] | {"data": data}
