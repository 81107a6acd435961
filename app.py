"""The Space's entry point."""

from ui.server import launch

if __name__ == "__main__":
    launch()
