import ast
import graphlib
import re
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement

from tests.rigs.app import ROOT
from tests.rigs.worlds import random_world

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
    if "gradio_client" not in code  # those need a server: see tests/ui
    and "TRUNKS" not in code  # see tests/models/test_trunk.py
]
# What each folder may import, besides itself.
BELOW = {
    "utils": set(),
    "datasets": {"utils"},
    "models": {"utils"},
    "evaluation": {"utils", "datasets", "models"},
    "training": {"utils", "datasets", "models", "evaluation"},
    "workflows": {"utils", "datasets", "models", "evaluation", "training"},
}


@pytest.mark.parametrize("code", SNIPPETS)
def test_each_python_snippet_runs(cli, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "step.onnx" in code:
        random_world().save("mine")
        for world in ("paddles", "mine"):
            assert cli("export", world, "--out", "site").code == 0
            exec(code, {})
    else:
        exec(code, {})


@pytest.mark.parametrize("shown", ["step.onnx", "DreamVectorEnv", "FramePairs", "world.rollout"])
def test_the_manual_keeps_its_released_examples(shown):
    assert any(shown in snippet.values[0] for snippet in SNIPPETS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file(page):
    links = re.findall(r'(?:\]\(|src=")(?!http)([^)#"]+)', page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_front_matter_is_what_a_space_needs():
    matter = dict(re.findall(r"^(\w+): (.*)$", PAGES[0].read_text("utf-8").split("---")[1], re.M))
    assert (matter["sdk"], matter["app_file"], matter["python_version"]) == (
        "gradio",
        "app.py",
        '"3.12"',
    )
    assert len(matter["short_description"]) <= 60
    lines = (ROOT / "requirements.txt").read_text().split()
    needs = {need.name: need.specifier for need in map(Requirement, lines)}
    assert matter["sdk_version"] in needs["gradio"]
    assert all(version(name) in floors for name, floors in needs.items())
    capped = [
        name for name, floors in needs.items() if {each.operator for each in floors} != {">="}
    ]
    assert capped == ["gradio"]  # the page leans on two of its private parts


@pytest.mark.parametrize("folder", BELOW)
def test_imports_run_one_way_and_only_the_ui_knows_gradio(folder):
    imported = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom | ast.Import):
                imported.add((getattr(node, "module", None) or node.names[0].name).split(".")[0])
    assert imported & {*BELOW, "ui", "gradio", "spaces"} <= BELOW[folder] | {folder}


def test_the_only_circle_of_imports_is_a_world_that_opens_and_saves_itself():
    sources = [path for folder in (*BELOW, "ui") for path in (ROOT / folder).rglob("*.py")]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in sources}
    imports = {name: set() for name in modules}
    for name, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imports[name] |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                for each in node.names:
                    inner = f"{node.module}.{each.name}"
                    outer = {node.module, f"{node.module}.__init__"}
                    imports[name] |= {inner} if inner in modules else outer
    imports["models.world"].remove("models.storage")
    order = list(graphlib.TopologicalSorter(imports).static_order())  # a circle raises
    assert order.index("models.world") < order.index("models.storage")


def test_only_the_storage_knows_the_older_kinds_of_world():
    sources = [path for folder in (*BELOW, "ui") for path in (ROOT / folder).rglob("*.py")]
    users = [path for path in sources if "from models.readers" in path.read_text("utf-8")]
    assert [path.name for path in users if "readers" not in path.parts] == ["storage.py"]
