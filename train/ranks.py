"""Training under torchrun: each process draws batches of its own, and all take the same step."""

import atexit
import os
from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor, nn


def rank() -> int:
    """0 without torchrun. That process writes the files."""
    return int(os.environ["RANK"]) if dist.is_torchelastic_launched() else 0


def own_device(device: torch.device) -> torch.device:
    """Plain `cuda` is a different GPU for each process of a host."""
    if dist.is_torchelastic_launched() and device == torch.device("cuda"):
        return torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    return device


def join(device: torch.device) -> None:
    if dist.is_torchelastic_launched() and not dist.is_initialized():
        on_gpu = device.type == "cuda"
        dist.init_process_group("nccl" if on_gpu else "gloo", device_id=device if on_gpu else None)
        atexit.register(dist.destroy_process_group)


def wait_for_all() -> None:
    if dist.is_initialized():
        dist.barrier()


def average_gradients(parameters: Sequence[Tensor]) -> None:
    if dist.is_initialized():
        gradients = [each.grad for each in parameters if each.grad is not None]
        joined = nn.utils.parameters_to_vector(gradients) / dist.get_world_size()
        dist.all_reduce(joined)
        nn.utils.vector_to_parameters(joined, gradients)
