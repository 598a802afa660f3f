"""The routes. Each is a plain function of the desk and a checked request, and runs in a thread."""

import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp
from xstatic.pkg import leaflet

from flows.review.desk import Desk
from flows.review.guard import Guard
from flows.review.requests import Ask, Building, Count, Judgement, Look, Mark, Tile
from model_core.errors import BadInput
from pipeline.corrections.book import Book
from pipeline.errors import BadSettings, WorkFailed
from pipeline.review import tiles

_KEEP = {"Cache-Control": "private, max-age=86400, immutable"}
_MOST_OUTLINE_SHRINK = 2


def review_app(desk: Desk, secret: str) -> ASGIApp:
    mimetypes.add_type("text/javascript", ".js")  # Some systems name another type, which modules may not have.
    routes = [
        *(_route(desk, "GET", name, *own) for name, own in _READS.items()),
        *(_route(desk, "POST", name, *own) for name, own in _CHANGES.items()),
        Mount("/leaflet", StaticFiles(directory=leaflet.BASE_DIR, follow_symlink=True)),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True, follow_symlink=True)),
    ]
    return Guard(Starlette(routes=[Mount(f"/{secret}", routes=routes)]), secret)


def _scan(desk: Desk, tile: Tile) -> Response:
    if tile.shrink > desk.shown.scans.most_shrink:
        raise BadSettings("The cube has no overview that is small enough. Zoom in.")
    return Response(desk.shown.scans.jpeg(tile.year, tile.region), headers=_KEEP, media_type="image/jpeg")


def _dots(desk: Desk, tile: Tile) -> Response:
    return Response(tiles.dots(desk.shown.index, tile.region), headers=_KEEP, media_type="application/octet-stream")


def _outlines(desk: Desk, tile: Tile) -> Response:
    if tile.shrink > _MOST_OUTLINE_SHRINK:
        raise BadSettings("That would be too many outlines. Zoom in.")
    return JSONResponse(tiles.outlines(desk.shown.index, desk.shown.grid, tile.region), headers=_KEEP)


def _correcting(change: Callable[..., object]) -> Callable[[Desk, Building], object]:
    def correct(desk: Desk, ask: Building) -> object:
        desk.correct(ask.building_id, lambda book: change(book, *ask.model_dump().values()))
        return desk.status()

    return correct


Handler = Callable[[Desk, Any], object]
_READS: dict[str, tuple[type[Ask], Handler]] = {
    "run": (Ask, lambda desk, _: desk.refresh().description() | {"title": desk.folder.path.absolute().name}),
    "status": (Ask, lambda desk, _: desk.status()),
    "scan": (Tile, _scan),
    "dots": (Tile, _dots),
    "outlines": (Tile, _outlines),
    "building": (Look, lambda desk, ask: desk.shown.building(ask.building_id, ask.corrected)),
    "queue": (Count, lambda desk, ask: desk.queue(ask.count)),
    "corrections": (Ask, lambda desk, _: desk.shown.corrections()),
    "audit": (Ask, lambda desk, _: desk.audits()),
}
_CHANGES: dict[str, tuple[type[Ask], Handler]] = {
    "accept": (Building, _correcting(Book.accept)),
    "reject": (Building, _correcting(Book.reject)),
    "forget": (Building, _correcting(Book.forget)),
    "mark": (Mark, _correcting(Book.mark)),
    "undo": (Ask, lambda desk, _: {"building_id": desk.undo()} | desk.status()),
    "publish": (Ask, lambda desk, _: {"published": desk.publish()} | desk.status()),
    "audit/draw": (
        Count,
        lambda desk, ask: desk.change_audit(lambda own, shown: own.draw(shown.population, ask.count)),
    ),
    "audit/judge": (
        Judgement,
        lambda desk, ask: desk.change_audit(lambda own, _: own.judge(ask.building_id, ask.verdict)),
    ),
    "audit/undo": (Ask, lambda desk, _: desk.change_audit(lambda own, _: own.verdicts and own.verdicts.pop())),
}


def _route(desk: Desk, method: str, name: str, asked: type[Ask], handler: Handler) -> Route:
    def answer(ask: Ask) -> object:
        try:
            return handler(desk, ask)
        except FileNotFoundError:
            if method != "GET":
                raise
            desk.refresh()  # Runs have published twice since the page last asked, and its tables are gone.
            return handler(desk, ask)

    async def endpoint(request: Request) -> Response:
        try:
            if method == "GET":
                ask = asked.model_validate(dict(request.query_params))
            else:
                ask = asked.model_validate_json(await request.body())
            result = await run_in_threadpool(answer, ask)
        except ValidationError as error:
            said = "; ".join(": ".join([*map(str, own["loc"]), own["msg"]]) for own in error.errors())
            return JSONResponse({"error": said}, 400)
        except (BadInput, WorkFailed, OSError) as error:
            return JSONResponse({"error": str(error)}, 400 if isinstance(error, BadInput) else 500)
        return result if isinstance(result, Response) else JSONResponse(result)

    return Route(f"/api/{name}", endpoint, methods=[method])
