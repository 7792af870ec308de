"""HTTP routes that bypass Gradio's queue: uploads, downloads and the sliders."""

import shutil
import traceback
from pathlib import Path
from typing import Literal

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, PlainTextResponse, Response
from pydantic import BaseModel, FiniteFloat
from starlette.background import BackgroundTask
from starlette.requests import ClientDisconnect

from studio import PollenError
from studio.app.access import COOKIE
from studio.app.state import AppState, Context, User
from studio.app.views import explore


class Positions(BaseModel):
    size: FiniteFloat
    spike: FiniteFloat
    round: FiniteFloat


class Move(BaseModel):
    action: Literal["set", "lock", "undo", "reset", "another"]
    trait: Literal["size", "spike", "round"] = "size"
    value: FiniteFloat = 0


def add(app: FastAPI, app_state: AppState) -> None:
    """Register the routes and error handlers on ``app``."""

    def user_of(request: Request) -> User:
        return app_state.user(request.cookies.get(COOKIE))

    def context_of(request: Request, tab: str) -> Context:
        user = user_of(request)
        return Context(user, user.tabs[tab])

    @app.exception_handler(PollenError)
    def bad_request(request: Request, error: PollenError) -> Response:
        cookie = request.cookies.get(COOKIE)
        return PlainTextResponse(user_of(request).plain(error) if cookie else str(error), 400)

    @app.exception_handler(Exception)
    def server_error(_: Request, error: Exception) -> Response:
        if not isinstance(error, ClientDisconnect):
            traceback.print_exception(error)
        return PlainTextResponse("the studio failed at this; its terminal says why", 500)

    @app.put("/studio/uploads/{batch}")
    async def upload(request: Request, batch: str, name: str) -> None:
        await user_of(request).uploads.receive(batch, name, request.stream())

    @app.get("/studio/downloads/{key}/{name}")
    def download(request: Request, key: str, name: str) -> Response:
        user = user_of(request)
        source = user.downloads[key].source(name)
        if source is None or (isinstance(source, Path) and not source.is_file()):
            raise PollenError("this file is gone; reload the page")
        if isinstance(source, Path):
            return FileResponse(source, filename=name)
        source(path := user.new_folder() / name)
        cleanup = BackgroundTask(shutil.rmtree, path.parent)
        return FileResponse(path, filename=name, background=cleanup)

    @app.post("/studio/tabs/{tab}/glimpse")
    def glimpse(request: Request, tab: str, positions: Positions) -> dict[str, str]:
        return explore.glimpse(context_of(request, tab), positions.model_dump())

    @app.post("/studio/tabs/{tab}/move")
    def move(request: Request, tab: str, move: Move) -> dict[str, str]:
        return {"html": explore.move(context_of(request, tab), move.action, move.trait, move.value)}
