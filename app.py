"""The Space's entry point."""

from ui.start import launch
from utils.errors import WorldletError

if __name__ == "__main__":
    try:
        launch()
    except WorldletError as error:
        raise SystemExit(f"error: {error}") from None
