"""Between Gradio's events and the views, which deal in visits and HTML."""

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
from studio.app.state import AppState, Context, User

Handler = Callable[..., Any]


class _Event(gr.EventData):
    """Keeps whatever the page sent with an event."""

    def __init__(self, target: Any, payload: Any) -> None:
        super().__init__(target, payload)
        self.payload = payload


class Events:
    def __init__(self, app_state: AppState) -> None:
        self.app_state = app_state
        self.panes: list[gr.HTML] = []
        self.shelf: gr.HTML  # Set before the views are built, as some of them change it.

    def pane(self, name: str, *scripts: str, value: str = "") -> gr.HTML:
        """HTML whose buttons raise the events that `static/pane.js` lists."""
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
        """``handler`` takes a visit, with ``data`` the event's, and the inputs. It may yield.

        With ``latest``, the events that come while it runs count as one.
        """

        @contextmanager
        def in_context(request: gr.Request, event: _Event) -> Iterator[list[Any]]:
            user = None
            try:
                user = self.app_state.user(dict(request.cookies).get(COOKIE))
                context = Context(user, user.tab(str(request.session_hash)))
                yield [context, event.payload] if data else [context]
            except (PollenError, OSError) as error:
                raise _plain(user, error) from None

        def once(request: gr.Request, event: _Event, *values: Any) -> Any:
            with in_context(request, event) as first:
                return handler(*first, *values)

        def in_steps(request: gr.Request, event: _Event, *values: Any) -> Iterator[Any]:
            with in_context(request, event) as first:
                yield from handler(*first, *values)

        # `gr.on` joins Gradio's own events into one, but does not take a pane's.
        listed = triggers if isinstance(triggers, list) else [triggers]
        own = [one for one in listed if hasattr(one, "has_trigger")]
        listeners = [one for one in listed if one not in own] + [partial(gr.on, own)] * bool(own)
        for listen in listeners:
            listen(
                in_steps if inspect.isgeneratorfunction(handler) else once,
                list(inputs),
                outputs,
                api_visibility="private",
                show_progress="hidden",
                concurrency_limit=None,
                trigger_mode="always_last" if latest else "multiple",
            )


def _plain(user: User | None, error: Exception) -> gr.Error:
    cause = error.strerror if isinstance(error, OSError) else error
    message = escape(user.plain(cause) if user else str(cause))
    return gr.Error(message, print_exception=False)


def tell(message: str) -> None:
    gr.Info(escape(message), duration=5)
