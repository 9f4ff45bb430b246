"""A memory machine's checkpoint, run in plain PyTorch."""

from itertools import islice

import numpy as np
import torch

from loopwire.machines.subleq16.machine import MASK, Subleq16
from loopwire.machines.subleq16.program import PORT, load_program


@torch.no_grad()
def module_answers(module, registers, memory):
    logits = module(torch.as_tensor(registers), torch.as_tensor(memory)).numpy()
    return (logits > 0) @ (1 << np.arange(logits.shape[1]))


def _steps(module, program):
    machine, pc, memory = Subleq16(), 0, np.array(load_program(program)) & MASK
    while pc < machine.loop.limit:
        memory[PORT] = MASK
        answer = machine.loop.unpack(module_answers(module, [pc], memory)[0])
        yield answer, machine.rule(pc, memory.take)
        pc, memory[answer.address] = answer.registers, answer.word


def run_subleq16(module, program, max_steps):
    """With no input: the module's output, its steps, and how many of those are wrong."""
    steps = list(islice(_steps(module, program), max_steps))
    printed = bytes(answer.word & 0xFF for answer, _ in steps if answer.address == PORT)
    return printed, len(steps), sum(answer != wanted for answer, wanted in steps)
