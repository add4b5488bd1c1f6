"""Progress on standard error: a bar in a terminal or a notebook, plain lines in a pipe."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.console import Console

PIPE_SECONDS = 5.0
BAR_SECONDS = 0.1

Show = Callable[[int, str], None]  # takes what is done, and the text beside the bar

_silent = ContextVar("silent", default=False)


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Show no progress and no notes inside this block."""
    token = _silent.set(quiet or _silent.get())
    try:
        yield
    finally:
        _silent.reset(token)


def say(text: str) -> None:
    if not _silent.get():
        print(text, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


class Progress:
    """Shows how much of `total` is done, how fast it goes and how long is left."""

    def __init__(self, title: str, total: int, *, unit: str, done: int = 0) -> None:
        from rich.console import Console

        self._total, self._unit = total, unit
        self._first = self._done = self._shown_done = done
        self._status = ""
        self._began = self._shown = time.monotonic()
        console = Console(stderr=True)
        self._pause = BAR_SECONDS
        self._display: AbstractContextManager[Show]
        if _silent.get() or not (console.is_jupyter or console.is_interactive):
            self._display, self._pause = nullcontext(lambda _, text: say(f"{title}: {text}")), PIPE_SECONDS
        elif console.is_jupyter:
            self._display = _notebook_bar(title, total)
        else:
            self._display = _terminal_bar(title, total, console)

    def __enter__(self) -> Self:
        self._draw = self._display.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        if self._done != self._shown_done:
            self._show()
        self._display.__exit__(None, None, None)

    def update(self, done: int, status: str = "") -> None:
        self._done, self._status = done, status
        if time.monotonic() - self._shown >= self._pause:
            self._show()

    def _show(self) -> None:
        self._shown, self._shown_done = time.monotonic(), self._done
        elapsed = self._shown - self._began
        rate = (self._done - self._first) / max(elapsed, 1e-6)
        parts = [f"{self._done:,}/{self._total:,}", self._status]
        parts.append(f"{rate:,.0f} {self._unit}s/s" if rate >= 100 else f"{rate:.3g} {self._unit}s/s")
        if self._done >= self._total:
            parts.append(f"in {duration(elapsed)}")
        elif rate:
            parts.append(f"{duration((self._total - self._done) / rate)} left")
        self._draw(self._done, "  ".join(filter(None, parts)))


@contextmanager
def _terminal_bar(title: str, total: int, console: "Console") -> Iterator[Show]:
    from rich.console import Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    def show(done: int, text: str) -> None:
        line = Text.assemble((title, "bold"), "  ", text)
        live.update(Group(line, ProgressBar(total, done, width=min(console.width, 80))), refresh=True)

    # With no refresh thread, nothing competes with the work.
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as live:
        show(0, "")
        yield show


@contextmanager
def _notebook_bar(title: str, total: int) -> Iterator[Show]:
    """Plain HTML, which needs no widget extension and stays in the saved notebook."""
    from IPython.display import display

    def bar(done: int, text: str) -> dict[str, str]:
        element = f'<progress max="{total}" value="{done}"></progress>'
        markup = f"<b>{html.escape(title)}</b> {element} {html.escape(text)}"
        return {"text/html": markup, "text/plain": f"{title}: {text}"}

    handle = display(bar(0, ""), raw=True, display_id=True)
    yield lambda done, text: handle.update(bar(done, text), raw=True)
