"""Plans the folded engine before any hardware exists.

`lowering` turns a graph into jobs, `workload` finds the widths and tables that they need, and
`plan` fits them to an array of one shape. `docs/folded.md` explains the engine and its terms.
"""
