"""Turns a float graph into an integer graph, by choosing its ranges, widths and tables.

`api.py` has the entry points. `prepare.py` rewrites the float graph, `calibrate.py` measures its
values, `formats.py` gives each value a scale, and `convert.py` makes the integer ops. `cases/`
searches for the narrowest widths at which the result still passes its machine's test.

Three words recur. A value's *step* is its quantization scale: the real number that an integer 1
stands for. Its *reach* is the largest magnitude that it must hold. A *reader* of a value is an op
that takes it as an input.
"""
