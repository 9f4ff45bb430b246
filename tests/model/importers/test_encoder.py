"""Encoders from PyTorch modules: what imports, and what is refused."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from loopwire.machines.encoder.machine import gather_order
from loopwire.machines.errors import CheckFailed, LoopwireError
from loopwire.model.importers.encoder import import_encoder
from loopwire.quantize.api import quantize_graph
from tests.encoders import STYLES, Jets, style

ROWS = np.random.default_rng(0).normal(size=(16, 4, 6)).astype(np.float32)


class Ending(nn.Module):
    def __init__(self, ending):
        super().__init__()
        self.stem, self.ending = nn.Linear(6, 6), ending

    def forward(self, x):
        return self.ending(self.stem(x))


def outputs_of(module, inputs):
    graph, machine, _ = import_encoder(module, inputs)
    return graph.scores(machine.loop, machine.read(inputs)).reshape(-1, *machine.output_shape)


@pytest.mark.parametrize("name", STYLES)
def test_a_style_gives_its_modules_outputs(name):
    if name in ("vit", "bert"):
        pytest.importorskip("transformers")
    module, inputs = style(name)
    given = [torch.from_numpy(x) for x in (inputs if isinstance(inputs, tuple) else [inputs])]
    with torch.no_grad():
        wanted = module(*(x.float() if x.is_floating_point() else x for x in given))
    found = torch.from_numpy(outputs_of(module, inputs))
    found = found.softmax(-1) if name == "jets" else found
    torch.testing.assert_close(found, getattr(wanted, "logits", wanted), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "ending",
    [
        lambda x: x[:, 1:].mean(1),
        lambda x: x[:, -1] + x[:, 1],
        lambda x: (-x).max(1).values,
        lambda x: torch.cat([x.sum(1), x.amax(1)], -1),
    ],
    ids=["some-rows", "two-rows", "minimum", "sum-and-maximum"],
)
def test_other_poolings(ending):
    module = Ending(ending)
    wanted = module(torch.from_numpy(ROWS)).detach().numpy()
    assert outputs_of(module, ROWS) == pytest.approx(wanted, abs=1e-4)


def test_patches_become_rows_in_the_order_of_the_kernel():
    module = nn.Sequential(nn.Conv2d(2, 3, 2, 2), nn.Flatten(), nn.Linear(12, 2))
    machine = import_encoder(module, ROWS[:, :, :4].repeat(2, 0).reshape(16, 2, 4, 4)).machine
    assert (machine.loop.rows, machine.loop.features) == (4, 8)
    assert gather_order(machine.axes)[:10].tolist() == [0, 1, 4, 5, 16, 17, 20, 21, 2, 3]


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (nn.Conv1d(4, 3, 3), "its stride must equal its kernel"),
        (Ending(lambda x: x - x.mean(1, keepdim=True)), "mixes positions"),
        (Ending(lambda x: (x, x)), "must return one tensor"),
        (Ending(lambda x: x.median(1).values), "median.* is no part of"),
        (nn.Linear(5, 2), r"on an input of shape \[1, 4, 6\]"),
    ],
)
def test_a_refusal_names_its_cause(module, cause):
    with pytest.raises(LoopwireError, match=cause):
        import_encoder(module, ROWS)


def test_a_module_that_sees_its_padding_fails_the_check():
    class Careless(Jets):
        def forward(self, x, mask):
            return super().forward(x, torch.ones_like(mask))

    with pytest.raises(CheckFailed, match="must leave out its padding"):
        import_encoder(Careless(6), style("jets")[1])


class Mixed(nn.Module):
    """A causal head beside one with no mask, with their result in an attribute `logits`."""

    def __init__(self):
        super().__init__()
        self.parts, self.out = nn.ModuleList(nn.Linear(6, 3) for _ in range(6)), nn.Linear(6, 2)

    def forward(self, x):
        parts, attend = [part(x) for part in self.parts], nn.functional.scaled_dot_product_attention
        heads = attend(*parts[:3], is_causal=True), attend(*parts[3:])
        return SimpleNamespace(logits=self.out(torch.cat(heads, -1)))


def test_heads_with_different_masks_stay_apart():
    wanted = (module := Mixed())(torch.from_numpy(ROWS)).logits.detach().numpy()
    assert np.allclose(outputs_of(module, ROWS), wanted, atol=1e-4)


def test_a_small_count_of_states_still_leaves_inputs_to_calibrate_on():
    graph, machine, _ = import_encoder(Ending(lambda rows: rows), ROWS)
    widths = {"weight_bits": 8, "activation_bits": 8}
    assert quantize_graph(graph, machine, calibration=ROWS, states=1, **widths).report.checked == 2
