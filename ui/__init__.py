"""The page and the API. Only this package knows Gradio and ZeroGPU."""

import spaces  # noqa: F401  # ZeroGPU has to patch torch before anything else imports it
