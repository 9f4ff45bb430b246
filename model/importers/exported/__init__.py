"""Translates a program from `torch.export` into a graph, by what it computes and not by how its
author wrote it.

`program.py` traces the module. `translate.py` then runs the trace on symbolic tensors
(`affine.py`), which record where each element comes from. `rules.py` says what each PyTorch op does
to them, with `algebra.py` for arithmetic and `attention.py` for attention. `probing.py` recognizes
norms and activations by evaluating them. Where an op needs its input as a value of the graph,
`rows.py` sorts the elements by position and `builder.py` makes the ops that compute them.
"""
