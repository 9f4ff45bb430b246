"""The unrolled engine, in which each op has logic of its own, with the weights built in.

A graph first becomes a network of nodes (`node`), whose size and timing are known without any
Amaranth. Only then does `pipeline` build the circuit. `datapath` is the place to start, and
`docs/unrolled.md` gives an overview.
"""
