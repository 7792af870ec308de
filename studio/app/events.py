"""Connect Gradio's events to view functions, which take a `Context` and return HTML."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from html import escape
from typing import Any

import gradio as gr

from studio import PollenError
from studio.app.access import COOKIE
from studio.app.markup import STATIC
from studio.app.state import AppState, Context

Handler = Callable[..., Any]


class _Event(gr.EventData):
    """Event data that keeps the raw payload sent by the page."""

    def __init__(self, target: Any, payload: Any) -> None:
        super().__init__(target, payload)
        self.payload = payload


class Events:
    """Creates the page's HTML panes and registers their event handlers."""

    def __init__(self, app_state: AppState) -> None:
        self.app_state = app_state
        self.panes: list[gr.HTML] = []
        self.shelf: gr.HTML  # Set before the views are built, as some of them change it.

    def pane(self, name: str, *scripts: str, value: str = "") -> gr.HTML:
        """Create an HTML component that runs ``static/pane.js``, then the named scripts."""
        code = "\n".join((STATIC / f"{one}.js").read_text("utf-8") for one in ("pane", *scripts))
        self.panes.append(gr.HTML(value, elem_id=name, js_on_load=code, apply_default_css=False))
        return self.panes[-1]

    def on(
        self,
        triggers: Any,
        handler: Handler,
        outputs: Any,
        inputs: Sequence[Any] = (),
        data: bool = False,
        latest: bool = False,
    ) -> None:
        """Call ``handler(context, *inputs)`` on each trigger. The handler may be a generator.

        With ``data``, the event's payload is passed after the context. With ``latest``, of the
        events that arrive while the handler runs, only the last is handled.
        """

        @contextmanager
        def in_context(request: gr.Request, event: _Event) -> Iterator[list[Any]]:
            user = None
            try:
                user = self.app_state.user(dict(request.cookies).get(COOKIE))
                context = Context(user, user.tab(str(request.session_hash)))
                yield [context, event.payload] if data else [context]
            except (PollenError, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                message = user.plain(cause) if user else str(cause)
                raise gr.Error(escape(message), print_exception=False) from None

        def once(request: gr.Request, event: _Event, *values: Any) -> Any:
            with in_context(request, event) as arguments:
                return handler(*arguments, *values)

        def in_steps(request: gr.Request, event: _Event, *values: Any) -> Iterator[Any]:
            with in_context(request, event) as arguments:
                yield from handler(*arguments, *values)

        # `gr.on` merges Gradio's built-in events into one, but rejects a pane's custom events.
        listed = triggers if isinstance(triggers, list) else [triggers]
        native = [one for one in listed if hasattr(one, "has_trigger")]
        custom = [one for one in listed if one not in native]
        for listen in [*custom, partial(gr.on, native)] if native else custom:
            listen(
                in_steps if inspect.isgeneratorfunction(handler) else once,
                list(inputs),
                outputs,
                api_visibility="private",
                show_progress="hidden",
                concurrency_limit=None,
                trigger_mode="always_last" if latest else "multiple",
            )


def tell(message: str) -> None:
    """Show a message in a toast."""
    gr.Info(escape(message), duration=5)
