"""The contrasts monitor: how far each tag and each relation has moved from its own recent past.

It needs no fixed baseline, so it serves a plant that wanders. `mixture` gives curved relations,
`monitor` scores, and `calibration` learns.
"""
