"""Progress, as the page shows it and as a gradio_client job's status gives it."""

import gradio as gr

from utils.progress import Report


def progress_report() -> Report:
    progress = gr.Progress()

    def report(doing: str, share: float | None) -> None:
        # With no share at all, Gradio would not show the words either.
        progress(min(share or 0, 1), desc=doing)

    return report
