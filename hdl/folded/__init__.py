"""The folded engine: one pipeline that runs a graph as a fixed list of jobs.

`engine` wires the stages together, and is the place to start. `docs/folded.md` has a diagram, and
defines the terms job, beat, lane, chunk and group.
"""
