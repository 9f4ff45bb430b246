import xml.etree.ElementTree as ElementTree

import pytest
import torch

from loopwire.machines.errors import LoopwireError
from loopwire.train import trainer
from loopwire.train.muon import Muon
from loopwire.train.trainer import NextStage, Settings, Task, fit, plot_path, resume_path


class Regression(Task):
    """Draws from NumPy and from torch, and keeps a count between rounds."""

    def __init__(self, factor=1.0):
        super().__init__()
        self.factor, self.linear = factor, torch.nn.Linear(3, 2)
        self.register_buffer("rounds", torch.zeros(()))

    def matrices(self):
        return [self.linear.weight]

    def losses(self, rng, done):
        self.rounds += 1
        while True:
            inputs = torch.randn(8, 3) + rng.normal() / self.rounds
            yield self.factor * (self.linear(inputs) - inputs[:, :2]).square().mean()


def run(path, create=Regression, progress=lambda *_: None, **settings):
    def finish(task, scratch):
        torch.save(task.state_dict(), scratch)

    settings = Settings(**{"steps": 220} | settings)
    _, history = fit(create, settings, path, finish, identity="regression", progress=progress)
    return history, torch.cat([each.ravel() for each in torch.load(path).values()]).tolist()


def cut_off(path, monkeypatch):
    def die(activity, done, total):
        if done >= 150:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "_SAVE_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        run(path, progress=die)


def test_it_learns_and_plots_and_the_seed_decides(tmp_path):
    history, weights = run(tmp_path / "a")
    assert history.losses[-1] < history.losses[0] / 10
    assert weights == run(tmp_path / "b")[1] != run(tmp_path / "c", seed=1)[1]
    line = ElementTree.parse(plot_path(tmp_path / "a")).find("{*}polyline")
    assert len(line.get("points").split()) == len(history.losses) == 5
    assert not resume_path(tmp_path / "a").exists()


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    (tmp_path / "cut").write_text("an older checkpoint")
    cut_off(tmp_path / "cut", monkeypatch)
    assert (tmp_path / "cut").read_text() == "an older checkpoint"
    (resumed, weights), (whole, wanted) = run(tmp_path / "cut"), run(tmp_path / "whole")
    assert (resumed.resumed_at, resumed.losses, weights) == (150, whole.losses, wanted)


def test_a_resume_point_of_another_run_is_kept(tmp_path, monkeypatch):
    cut_off(tmp_path / "a", monkeypatch)
    point = resume_path(tmp_path / "a").read_bytes()
    with pytest.raises(LoopwireError, match=r"other options.*seed=0"):
        run(tmp_path / "a", seed=1)
    assert resume_path(tmp_path / "a").read_bytes() == point
    resume_path(tmp_path / "a").write_bytes(point[:-200])
    with pytest.raises(LoopwireError, match="not a whole resume point"):
        run(tmp_path / "a")


def test_a_run_that_diverges_writes_no_checkpoint(tmp_path):
    with pytest.raises(LoopwireError, match="the loss is nan"):
        run(tmp_path / "a", lambda: Regression(float("nan")))
    assert not (tmp_path / "a").exists()


def test_muon_follows_torch():
    torch.manual_seed(0)
    ours = [torch.randn(shape, requires_grad=True) for shape in [(9, 4), (3, 7), (5, 5)]]
    theirs = [matrix.detach().clone().requires_grad_() for matrix in ours]
    options = {"lr": 0.1, "weight_decay": 0.2}
    optimizers = Muon(ours, **options), torch.optim.Muon(theirs, **options)
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = b.grad = torch.randn_like(a)
        for optimizer in optimizers:
            optimizer.step()
    for a, b in zip(ours, theirs, strict=True):
        assert torch.allclose(a, b, atol=0.01)


def test_a_second_stage_resumes_without_repeating_the_first(tmp_path):
    def both(path, progress):
        settings = Settings(steps=100)
        options = {"then": [NextStage(lambda first: first, settings, "again")], "identity": "first"}
        task, history = fit(
            Regression, settings, path, lambda _, file: file.touch(), progress=progress, **options
        )
        return history.losses, task.linear.weight.tolist()

    def die(activity, done, total):
        if "stage 2" in activity:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        both(tmp_path / "cut", die)
    seen = set()
    resumed = both(tmp_path / "cut", lambda activity, *_: seen.add(activity))
    assert resumed == both(tmp_path / "whole", lambda *_: None)
    assert (seen, len(resumed[0])) == ({"Training, stage 2"}, 4)
    assert not list(tmp_path.glob("*.resume*"))
