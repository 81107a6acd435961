"""Who is calling, and progress as their page or their gradio_client job shows it."""

import gradio as gr
from gradio.context import LocalContext

from utils.errors import WorldletError
from utils.progress import Report

_LEAST = 0.02  # for work whose length is not known yet


def visitor() -> str | None:
    """One page load, or one client."""
    request = LocalContext.request.get(None)
    return request.session_hash if request else None


def progress_report() -> Report:
    """Never goes back. It raises once the caller has gone, which drops the work."""
    progress, page, done = gr.Progress(), LocalContext.blocks.get(None), _LEAST
    event = (
        page._queue.event_ids_to_events.get(LocalContext.event_id.get(None) or "") if page else None
    )

    def report(doing: str, share: float | None) -> None:
        nonlocal done
        if event and not event.alive:
            raise WorldletError("The work was dropped, as its caller has gone.")
        done = max(done, min(share or 0, 1))
        progress(done, desc=doing)

    return report
