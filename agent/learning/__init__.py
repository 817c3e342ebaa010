"""The learning policy: which rows are learned, the gate, versions and marks.

It has no I/O, and takes time as an argument. `training` drives it from SQLite and the wall clock,
and `backtest` from memory and plant time.
"""
