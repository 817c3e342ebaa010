"""Checks that a model from elsewhere fits the live feed, until it has once been seen to."""

from offnorm.agent.pipeline.health import Problem
from offnorm.agent.pipeline.recent import Recent
from offnorm.agent.pipeline.records import Emit, Memo, Origin
from offnorm.agent.pipeline.scorer import Scorer, for_model
from offnorm.agent.pipeline.tag_health import name_some
from offnorm.models.review import FEED_ROWS, feed_mismatch

# The others were trained on what this agent sampled.
_FROM_ELSEWHERE = (Origin.SUPPLIED, Origin.IMPORTED, Origin.LEARNED)


def memo_key(unit: str) -> str:
    return f"unit/{unit}/model that fits the feed"


class FeedCheck:
    def __init__(self, unit: str, emit: Emit) -> None:
        self.fits: int | None = None
        self._unit = unit
        self._emit = emit
        self._model_id: int | None = None
        self._rows = 0
        self._odd: tuple[str, ...] = ()

    def follow(self, scorer: Scorer, recent: Recent, scored: int) -> None:
        """`scored` more rows have had an index."""
        version = scorer.version
        if version.id != self._model_id:
            self._model_id, self._rows, self._odd = version.id, 0, ()
        if version.id == self.fits or version.origin not in _FROM_ELSEWHERE:
            return
        self._rows += scored
        if self._rows >= FEED_ROWS and (rows := recent.rows()) is not None:
            self._rows = 0
            self._odd = feed_mismatch(scorer.model, for_model(rows, scorer.model))
            if not self._odd:
                self.fits = version.id
                self._emit(Memo(memo_key(self._unit), version.id))

    def problems(self) -> list[Problem]:
        if not self._odd:
            return []
        message = (
            f"the model may not fit this feed: {name_some(self._odd)} differ in noise or scale "
            "from its training. Check the node ids and units, or learn from collected samples "
            "with `offnorm relearn`"
        )
        return [Problem("feed_mismatch", message, self._odd)]
