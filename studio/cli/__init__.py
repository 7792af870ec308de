"""The ``pollen-studio`` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from contextlib import suppress

import typer

from palynology.core.errors import PollenError, PollenNote
from studio.cli import edits, grains, models, names, pellets, slides
from studio.cli.console import complain

app = typer.Typer(
    help="A StyleGAN studio for pollen morphology. With no command, it opens the browser studio.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    grains.ui,
    models.prepare,
    models.train,
    models.import_,
    models.info,
    grains.generate,
    grains.project,
    edits.edit,
    edits.grid,
    edits.interpolate,
    edits.vector,
    edits.morphospace,
    names.measure,
    names.identify,
    names.teach,
    models.score,
    slides.export,
    slides.retrain,
    slides.prove,
    slides.detect,
):
    app.command(command.__name__.rstrip("_"))(command)
app.add_typer(pellets.app, name="pellets")


@app.callback(invoke_without_command=True)
def _default_to_ui(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        grains.ui()


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input ends in one line on stderr and exit status 1."""
    if arguments is None:
        _configure_process()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_note
            app(arguments, prog_name="pollen-studio")
    except PollenError as error:
        complain(error)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        complain("there is not enough memory for this")
    sys.exit(1)


def _show_note(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    """Print only a `PollenNote`: users cannot act on the warnings of libraries."""
    if issubclass(category, PollenNote):
        complain(message, "note")


def _exit_quickly() -> None:
    """Skip the final garbage collection, and hide the leak reports that extensions then print."""
    gc.freeze()
    with suppress(OSError, ValueError, AttributeError):
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _configure_process() -> None:
    # By default, idle threads spin so long that two busy programs slow each other thirtyfold.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # Garbage collection over PyTorch's modules costs a second at import, and again at exit.
    gc.set_threshold(50_000)
    atexit.register(_exit_quickly)
    # A damaged file is reported in one error line, without the reader's own log.
    for library in ("tifffile", "liffile", "czifile", "roifile"):
        logging.getLogger(library).disabled = True
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # The console may be unable to encode a name.
            stream.reconfigure(errors="backslashreplace")
