"""The nonlinear dynamic test process of Hui and Zhao (2020), equation 17, run in batches.

q(s) = A q(s-1) + B l(s-1)^2,   l(s) = C l(s-1) + D v(s-1),   y(s) = q(s) + w(s)
"""

from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from offnorm.sim.plant import MINUTE, Plant, Row, Tag
from offnorm.sim.settings import Setup

A = np.array([[0.118, -0.191, 0.287], [0.847, 0.264, 0.943], [-0.333, 0.514, -0.217]])
B = np.array([[1.0, 2.0], [3.0, -4.0], [-2.0, 1.0]])
C = np.array([[0.811, -0.226], [0.477, 0.415]])
D = np.array([[0.193, 0.689], [-0.320, -0.749]])
V_DEVIATION, W_DEVIATION = 0.1, 1.0
RAMP = 0.08  # a sample
# The paper varies the coefficients a little from batch to batch, and does not say by how much.
COEFFICIENT_SPREAD = 0.01
IDLE_ROWS = 10


class NumericalProcess(Plant):
    tags = (
        *(Tag(f"l{i}", "", f"Correlated input {i}", (-50, 50), "inputs") for i in (1, 2)),
        *(Tag(f"y{i}", "", f"Output {i}", (-5000, 5000), "outputs") for i in (1, 2, 3)),
    )
    controls = ("batch",)
    period = MINUTE
    faults: Mapping[int, str] = {1: "Input l2 ramps up by 0.08 a sample"}
    settings = ("severity",)
    run_rows = 300
    normal_rows = 150

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._ramp = 0.0
        self._rows = self._run()

    def step(self) -> Row:
        return next(self._rows)

    def clear_fault(self, number: int) -> None:
        super().clear_fault(number)
        self._ramp = 0.0

    def _run(self) -> Iterator[Row]:
        random = np.random.default_rng(self.setup.seed)
        for number in count(1):
            a, b, c, d = (m * random.normal(1, COEFFICIENT_SPREAD, m.shape) for m in (A, B, C, D))
            state, inputs, self._ramp = np.zeros(3), np.zeros(2), 0.0
            for _ in range(self.run_rows):
                self._ramp += (1 in self.standing) * RAMP * self.setup.severity
                inputs = c @ inputs + d @ random.normal(0, V_DEVIATION, 2)
                applied = inputs + np.array([0, self._ramp])
                outputs = state + random.normal(0, W_DEVIATION, 3)
                yield Row(np.concatenate([applied, outputs]), {"batch": str(number)})
                state = a @ state + b @ applied**2
            for _ in range(IDLE_ROWS):
                yield Row(np.zeros(5), {"batch": ""})
