"""MicroPy: a small language of objects and attributes, run a token at a time under PENCIL."""
