"""docs/changing-the-model.md, as a reader would follow it."""

import re
import shlex

import numpy as np
import onnxruntime
import torch

from datasets import import_footage
from evaluation.evaluate import Effort
from models import World, dynamics
from models.export import example_inputs
from tests.rigs.app import ROOT
from training.soap import Soap


def test_the_manuals_transformer_trains_compares_and_exports(cli, narrow, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Effort, "fitting", lambda world: Effort(4, 0, 4))
    page = (ROOT / "docs/changing-the-model.md").read_text("utf-8")
    code, commands = re.findall(r"```\w+\n(.*?)```", page, re.S)
    import_footage("paddles", "a.h5", size=16, end=400)
    commands = commands.replace("paddles", "a.h5").replace("6000", "12")
    with monkeypatch.context() as patch:
        patch.setitem(dynamics.TRUNKS, "transformer", None)
        exec(code, dict(vars(dynamics)))
        said = [cli(*shlex.split(line)[2:]) for line in commands.splitlines()]
        world = World.from_pretrained("transformer")
    assert [each.code for each in said] == [0] * 4 and "parameters" in said[2].out
    assert world.networks.dynamics.trunk.layers[0].out.weight.any()  # it began at zero

    inputs, session = example_inputs(world), onnxruntime.InferenceSession("site/step.onnx")
    fed = {each.name: part.numpy() for each, part in zip(session.get_inputs(), inputs, strict=True)}
    expected = world.networks.step(dynamics.State(*inputs[:2]), *inputs[2:])[0][0].detach()
    assert np.allclose(session.run(["next_frames"], fed)[0], expected, atol=0.01)
    assert "trunk 'transformer' is not in models/dynamics.py" in cli("info", "transformer").refusal


def test_soap_takes_a_weight_of_any_shape_and_one_that_is_not_used():
    weights = [torch.nn.Parameter(torch.ones(shape)) for shape in ((1, 5, 4), (600, 3), (2, 2))]
    optimizer = Soap(weights, 0.1)
    (weights[0].sum() + weights[1].sum()).backward()
    optimizer.step()
    assert [bool((weight < 1).all()) for weight in weights] == [True, True, False]
