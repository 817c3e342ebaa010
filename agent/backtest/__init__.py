"""What the agent would have done: its pipeline and its learning policy, run over files.

`plant` makes a unit of the files, and `run` feeds it in plant time, with `memory` as its store and
`engineer` as its people. `findings` counts what came of it.
"""
