import subprocess
import sys
from pathlib import Path

import torch

SCRIPT = """
import os, sys, torch
from pathlib import Path
from loopwire.train.trainer import Settings, fit
from tests.train.test_trainer import Regression

class Noting(Regression):
    def losses(self, rng, done):
        self.drawn = rng.random()
        return super().losses(rng, done)

folder = Path(sys.argv[1])
finish = lambda task, path: torch.save(task.linear.weight, path)
task, _ = fit(Noting, Settings(steps=60), folder / "out", finish, identity="")
assert (folder / "out").exists()
torch.save((task.drawn, task.linear.weight), folder / os.environ["RANK"])
"""


def test_under_torchrun_processes_draw_apart_and_end_alike(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr"]
    command = [*torchrun, "127.0.0.1", "--nproc-per-node=2", "--no-python", sys.executable]
    subprocess.run([*command, "-c", SCRIPT, tmp_path], check=True, cwd=Path(__file__).parents[2])
    (first_draw, first), (second_draw, second) = (torch.load(tmp_path / rank) for rank in "01")
    assert first_draw != second_draw
    assert torch.equal(first, second)
    assert torch.equal(first, torch.load(tmp_path / "out"))
    assert {path.name for path in tmp_path.iterdir()} == {"0", "1", "out", "out.loss.svg"}
