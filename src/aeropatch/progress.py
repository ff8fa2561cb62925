"""Progress bars on standard error, shown only inside `show_progress()`."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

Item = TypeVar("Item")
_display: "ContextVar[Progress | None]" = ContextVar("display", default=None)


@contextmanager
def show_progress() -> "Iterator[Console]":
    """Show the progress of everything that runs inside the block. Under torchrun, rank 0 does."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, quiet=os.environ.get("RANK", "0") != "0")
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        console=console,
        refresh_per_second=2,
        transient=True,
        redirect_stdout=False,
        disable=console.quiet or not console.is_terminal,
    )
    token = _display.set(display)
    try:
        with display:
            yield console
    finally:
        _display.reset(token)


@contextmanager
def task(description: str) -> Iterator[Callable[[float, str], None]]:
    """Yield `update(share_done, note)` for one bar. A log file gets one line instead."""
    display = _display.get()
    if display is None:
        yield lambda share_done, note: None
        return
    if display.disable and not display.tasks:
        display.console.print(f"{description} ...", markup=False, highlight=False, soft_wrap=True)
    bar = display.add_task(description, total=1, note="")
    try:
        yield lambda share_done, note: display.update(bar, completed=share_done, note=note)
    finally:
        display.remove_task(bar)


def track(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    with task(description) as update:
        for done, item in enumerate(items, start=1):
            yield item
            update(done / max(total, 1), f"{done}/{total}")
