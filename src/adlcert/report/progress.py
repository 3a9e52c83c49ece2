"""A progress bar on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from adlcert.certificate import sample
from adlcert.certificate.evidence import Evidence
from adlcert.report.document import duration


@contextmanager
def with_progress(evidence: Evidence, wanted: bool) -> Iterator[Evidence]:
    """The first process shows it."""

    def announce(seconds: float) -> None:
        print(f"The training will take about {duration(seconds)}.", file=sys.stderr)

    shown = wanted and evidence.processes.rank == 0
    with _progress_bar(shown) as progress:
        yield replace(evidence, progress=progress, announce=announce if shown and not evidence.by_author else None)


@contextmanager
def _progress_bar(shown: bool) -> Iterator[sample.Progress]:
    """In a log, where a bar cannot be redrawn, a long job gets a line every half minute instead."""
    console = Console(stderr=True, quiet=not shown)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TextColumn("{task.fields[note]}")
    live = console.is_terminal or console.is_jupyter
    bar = Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not (live and shown),
        refresh_per_second=2,
        redirect_stdout=False,
    )
    current: dict[str, TaskID] = {}
    logged = bar.get_time()

    def advanced(doing: str, fraction: float, estimate: float | None) -> None:
        nonlocal logged
        if doing not in current:
            for finished in current.values():
                bar.remove_task(finished)
            current.clear()
            current[doing] = bar.add_task(doing, total=1, note="")
        bar.update(current[doing], completed=fraction, note="" if estimate is None else f"estimate {estimate:.1%}")
        if not live and bar.get_time() > logged + 30:
            logged = bar.get_time()
            console.print(bar.make_tasks_table(bar.tasks))

    with bar:
        yield advanced
