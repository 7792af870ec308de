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
from studio.app.state import House, Visit, Visitor

Handler = Callable[..., Any]


class Wiring:
    def __init__(self, house: House) -> None:
        self.house = house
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
        def visiting(request: gr.Request, event: gr.EventData) -> Iterator[list[Any]]:
            visitor = None
            try:
                visitor = self.house.visitor(dict(request.cookies).get(COOKIE))
                visit = Visit(visitor, visitor.tab(str(request.session_hash)))
                yield [visit, event._data] if data else [visit]
            except (PollenError, OSError) as error:
                raise _plain(visitor, error) from None

        def once(request: gr.Request, event: gr.EventData, *values: Any) -> Any:
            with visiting(request, event) as first:
                return handler(*first, *values)

        def in_steps(request: gr.Request, event: gr.EventData, *values: Any) -> Iterator[Any]:
            with visiting(request, event) as first:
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


def _plain(visitor: Visitor | None, error: Exception) -> gr.Error:
    cause = error.strerror if isinstance(error, OSError) else error
    message = escape(visitor.plain(cause) if visitor else str(cause))
    return gr.Error(message, print_exception=False)


def tell(message: str) -> None:
    gr.Info(escape(message), duration=5)
