"""Counts what a unit collects, so that nobody has to ask the database whether there is enough."""

import numpy as np

from offnorm.agent.pipeline.records import Block
from offnorm.models.rows import IDLE, UNKNOWN
from offnorm.models.scores import Reason


class SampleCounter:
    """collected: running samples with a good value, or batches that have ended.
    unfamiliar:   those among them of a product or a step that the model has not met.
    """

    def __init__(self) -> None:
        self.collected = 0
        self.unfamiliar = 0
        self._batch = IDLE
        self._counted = True

    def add(self, block: Block) -> None:
        controls, judged = block.rows.controls, block.judgement
        reasons = np.zeros(len(block.rows)) if judged is None else judged.reason
        new = reasons == Reason.LEARNING.value
        if "batch" not in controls:
            useful = ~block.quality.all(axis=1)
            if "running" in controls:
                useful &= controls["running"] == "1"
            self.collected += int(np.count_nonzero(useful))
            self.unfamiliar += int(np.count_nonzero(new))
            return
        for label, is_new in zip(controls["batch"].tolist(), new.tolist(), strict=True):
            if label != self._batch:
                if not self._counted:
                    self.collected, self._counted = self.collected + 1, True
                if label != UNKNOWN:
                    self._batch, self._counted = label, label == IDLE
                    self.unfamiliar += is_new
