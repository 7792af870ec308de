"""The Model tab: the current model's scores, and choosing, uploading or deleting a model."""

import shutil
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import gradio as gr

from studio import Picture, PollenError, Scores, Studio, unpack
from studio.app.downloads import Download
from studio.app.edit_history import first_state
from studio.app.events import Events, tell
from studio.app.jobs import Job
from studio.app.markup import render
from studio.app.state import Context, load
from studio.app.uploads import MOST_BATCH_BYTES
from studio.app.views import shelf
from studio.app.workspace import Entry, entries, entry

_SAMPLES, _SCORES = 30, "scores.json"


def build(ui: Events, shown: Any) -> None:
    with gr.Row(elem_classes="split narrow-first"):
        choice, report = ui.pane("models"), ui.pane("report")
    timer = gr.Timer(2, active=False)
    outputs = [choice, report, ui.shelf, timer]
    ui.on([shown, timer.tick], show, outputs, latest=True)
    ui.on([choice.act, report.act], act, outputs, data=True)
    ui.on(choice.upload, bring, outputs, data=True)


def _available_models(context: Context) -> dict[str, tuple[str, Path]]:
    """Return the name and folder of each model that the user can choose, by key."""
    default, offered = context.user.app_state.lab.model, {}
    if not default.is_bundled:
        offered["first"] = default.folder.resolve().name, default.folder
    offered["bundled"] = "The bundled model", Studio.load().model.folder
    own = [one for one in entries(context.user.workspace) if one.finished]
    return offered | {one.key: (one.name, one.model) for one in own}


def use(context: Context, folder: Path) -> None:
    """Switch the user to the model in ``folder``. If it is unusable, raise and keep the old one."""
    default = context.user.app_state.lab
    lab = default if folder == default.model.folder else load(folder)
    first_state(lab)
    context.user.lab = lab


def act(context: Context, data: dict[str, Any]) -> tuple[Any, ...]:
    user, action, key = context.user, data["action"], data.get("value")
    if action == "use" and key in (offered := _available_models(context)):
        use(context, offered[key][1])
    elif action == "delete":
        user.delete(entry(user.workspace, str(key)))
    elif action == "score":
        user.check_idle("score")
        user.jobs["score"] = Job("score", entry(user.workspace, str(key)).folder)
    elif action == "stop":
        user.stop("score")
    return show(context)


def bring(context: Context, batch: str) -> tuple[Any, ...]:
    """Check an uploaded model, copy it to the user's workspace and switch to it."""
    with context.user.uploads.files(batch) as paths:
        files = _unzipped(paths[0]) if paths[0].suffix.lower() == ".zip" else paths
        cards = [path for path in files if path.name == "model.json"]
        if len(cards) != 1:
            raise PollenError("choose one model: a folder, or a zip, with a model.json in it")
        folder = cards[0].parent
        lab = Studio.load(folder)
        lab.describe(first_state(lab).grain.latent)
        new = Entry.new(context.user.workspace, Path(context.user.plain(folder)).stem or "Mine")
        new.model.mkdir()
        for path in sorted(_model_files(folder), key=lambda path: path.name == "model.json"):
            shutil.copyfile(path, new.model / path.name)
    use(context, new.model)
    tell(f"{new.name} is now in use.")
    return show(context)


def _unzipped(path: Path) -> list[Path]:
    unpack(path, folder := path.with_suffix(".unpacked"), MOST_BATCH_BYTES / 1e9)
    return list(folder.rglob("*"))


def _model_files(folder: Path) -> list[Path]:
    """List a model's own files, leaving out training logs and anything else in its folder."""
    names = ("model.json", "photographs.json", _SCORES, "*.safetensors")
    return [path for name in names for path in folder.glob(name)]


def _pack(folder: Path, to: Path) -> None:
    with zipfile.ZipFile(to, "w") as archive:
        for path in _model_files(folder):
            archive.write(path, f"{to.stem}/{path.name}")


def _scores(lab: Studio) -> Scores | None:
    """Read the model's scores, ignoring any that an earlier model left in its folder."""
    try:
        scores = Scores.read(lab.model.folder / _SCORES)
    except PollenError:
        return None
    return scores if scores.model == lab.model.card.id else None


@lru_cache(4)
def _samples(lab: Studio) -> list[Picture]:
    return lab.samples(range(_SAMPLES)).pictures


def show(context: Context) -> tuple[Any, ...]:
    with context.user.turn:  # So that a slow render of one model cannot overwrite the next's.
        user, lab, offered = context.user, context.lab, _available_models(context)
        folder, job = lab.model.folder, user.jobs.get("score")
        own = {one.key: one for one in entries(user.workspace)}
        key = next(key for key, (_, path) in offered.items() if path == folder)
        scores, running = _scores(lab), context.user.running("score")
        files: dict[str, Any] = {_SCORES: folder / _SCORES} if scores else {}
        if key in own:
            files["my-model.zip"] = lambda to: _pack(folder, to)
        report = context.render(
            "report.html",
            name=offered[key][0],
            card=lab.model.card,
            own=own.get(key),
            scores=scores,
            job=job if job and job.folder == folder.parent else None,
            running=running,
            samples=_samples(lab),
            download=Download(files),
        )
        choice = render("models.html", offered=offered, own=own, used=key)
        return choice, report, shelf.show(context), gr.Timer(active=running)
