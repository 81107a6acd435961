"""docs/train.ipynb from top to bottom, on a Hub game and with a tiny budget."""

import zipfile

import nbclient
import nbformat
import pytest

from models import World
from tests.rigs.app import ROOT


@pytest.mark.install
def test_the_notebook_trains_on_a_hub_game_and_leaves_a_site(published, hub, tmp_path, monkeypatch):
    """pip installs worldlet alone, and into a folder."""
    (packages := tmp_path / "packages").mkdir()
    offline = {"PIP_NO_DEPS": "1", "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    for name, value in (offline | {"PIP_TARGET": packages, "PYTHONPATH": packages}).items():
        monkeypatch.setenv(name, str(value))
    notebook = nbformat.read(ROOT / "docs/train.ipynb", 4)
    brief = f"\nSOURCE, FOOTAGE, MINUTES = {str(ROOT)!r}, 'pole_position', 0.2"
    notebook.cells[1].source += brief
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    shown = [each.get("data", {}) for cell in notebook.cells for each in cell.get("outputs", ())]
    assert any("copy-last" in each.get("text/html", "") for each in shown)
    assert any("baseline" in each.get("text/markdown", "") for each in shown)
    assert {"image/png", "image/gif"} <= {kind for each in shown for kind in each}
    assert {"index.html", "step.onnx"} <= set(zipfile.ZipFile(tmp_path / "site.zip").namelist())
    assert (
        World.from_pretrained(tmp_path / "world.zip").config.trained_on[0].game == "pole_position"
    )
