"""One unit's model versions: which is in force, which waits, and whose files are kept.

Whatever changes here is put in the store at one go, so it is one commit: a kill
leaves the old version in force or the new one, never both or neither.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from offnorm.agent.learning.details import ITSELF, Details
from offnorm.agent.learning.life import LIFE, Move
from offnorm.agent.learning.records import RecordWriter
from offnorm.agent.pipeline.records import Event, ModelFile, Origin, Standing, Version
from offnorm.agent.pipeline.unit import Offer, Unit
from offnorm.agent.pipeline.watch import Handover
from offnorm.models.file import dumps
from offnorm.models.model import Model

_FILES_KEPT = {Standing.RETIRED: 5, Standing.REJECTED: 3}


def details_of(version: Version) -> Details:
    return Details.model_validate(version.details)


def _handover(version: Version) -> Handover:
    details, amended = details_of(version), version.origin in (Origin.ACCEPTED, Origin.REBASELINED)
    vouched = amended or version.origin is Origin.TAUGHT or details.anchor == version.id
    return Handover(vouched, details.accepted if amended else (), details.course.as_read_now)


class Versions:
    """`kept` are those that still have a file. `changed` is told of each new version in force."""

    def __init__(
        self,
        unit: Unit,
        store: RecordWriter,
        versions: Sequence[Version],
        changed: Callable[[Version], None],
    ) -> None:
        self.kept = {each.id: each for each in versions if not each.details["pruned"]}
        self._unit = unit
        self._store = store
        self._changed = changed

    @property
    def active(self) -> Version | None:
        return self._standing(Standing.ACTIVE)

    @property
    def waiting(self) -> Version | None:
        return self._standing(Standing.WAITING)

    def _standing(self, standing: Standing) -> Version | None:
        return next((each for each in self.kept.values() if each.standing is standing), None)

    def add(
        self,
        model: Model,
        content: bytes,
        origin: Origin,
        details: Details,
        approved_by: str | None,
        now: int,
    ) -> Version:
        """A new version, to be put in force, held or rejected at once."""
        number = self._store.next_id("models")
        pioneers = [number if each == ITSELF else each for each in details.course.pioneers]
        details = details.but(
            parent=None if self.active is None else self.active.id,
            anchor=details.anchor or number,
            course=details.course.but(pioneers=pioneers),
        )
        version = Version(
            number,
            self._unit.name,
            now,
            origin,
            Standing.NEW,
            model.tags,
            model.statistics,
            approved_by,
        )
        self._store.put(ModelFile(number, content))
        return self.update(version, details)

    def update(self, version: Version, details: Details | None = None, **changes: Any) -> Version:
        if details is not None:
            changes["details"] = details.model_dump(mode="json")
        self.kept[version.id] = version = replace(version, **changes)
        self._store.put(version)
        return version

    def _move(
        self, version: Version, move: Move, why: str, details: Details | None = None
    ) -> Version:
        return self.update(version, details, standing=LIFE[version.standing, move], note=why)

    def announce(
        self, what: str, message: str, who: str | None = None, version: Version | None = None
    ) -> str:
        unit, data = self._unit, {} if version is None else {"version": version.id}
        self._store.put(
            Event(f"model.{what}", message, unit.name, unit.annunciator.time, who, data)
        )
        return message

    def resume(self, version: Version, model: Model) -> None:
        """Go on with the version that is in force already."""
        self._swap(version, model)
        self._unit.provisional = version.details["provisional"]

    def put_in_force(
        self, version: Version, model: Model, move: Move, why: str, who: str | None = None
    ) -> str:
        """At once."""
        self._swap(version, model)
        return self._record_in_force(version, move, why, who)

    def _swap(self, version: Version, model: Model) -> None:
        self._unit.swap(version, model, _handover(version))

    def _record_in_force(self, version: Version, move: Move, why: str, who: str | None) -> str:
        details = details_of(version)
        if (before := self.active) is not None:
            self._move(before, Move.REPLACE, f"replaced by {version.id}")
            # These keep the past that they had, so that a rollback goes further back.
            if move is not Move.ROLL_BACK and version.origin is not Origin.SETTINGS:
                details = details.but(replaced=before.id)
        version = self._move(version, move, why, details)
        self.withdraw(f"version {version.id} took over first")
        self._unit.provisional = details.provisional
        self._changed(version)
        return self.announce("promoted", f"model {version.id} is in force: {why}", who, version)

    def hold(self, version: Version, why: str) -> str:
        self.withdraw(f"version {version.id} is newer")
        self._move(version, Move.HOLD, why)
        return self.announce("waiting", f"model {version.id} {why}", version=version)

    def offer(self, model: Model) -> None:
        """Let the waiting version take over at the next quiet moment."""
        version = self.waiting
        assert version is not None

        def taken() -> None:
            young = self.active is not None and details_of(self.active).course.grows_at is not None
            why = "it has seen more of the plant" if young else "it passed the gate"
            why += details_of(version).widening_words
            self._record_in_force(version, Move.TAKE_OVER, why, None)

        self._unit.offer = Offer(version, model, _handover(version), taken)

    def reject(self, version: Version, why: str, move: Move = Move.REJECT) -> str:
        self._move(version, move, why)
        return self.announce("rejected", f"model {version.id} rejected: {why}", version=version)

    def withdraw(self, why: str) -> None:
        if (version := self.waiting) is not None:
            self._unit.offer = None
            self.reject(version, why, Move.WITHDRAW)

    def give_up(self, version: Version, why: str) -> None:
        """The version in force cannot serve any more."""
        self._move(version, Move.GIVE_UP, why)
        self._unit.watch.drop("the model no longer fits the unit")
        self.announce("retired", f"model {version.id} is out of force: {why}", version=version)

    def save_again(self) -> None:
        """The two whose models are in memory: the one in force, and the one about to be."""
        for each in (self._unit.scorer, self._unit.offer):
            if each is not None:
                self._store.put(self.kept[each.version.id])
                self._store.put(ModelFile(each.version.id, dumps(each.model)))

    @property
    def spare(self) -> set[int]:
        """The versions whose files are old enough to go."""
        return {
            number
            for standing, count in _FILES_KEPT.items()
            for number in sorted(n for n, v in self.kept.items() if v.standing is standing)[:-count]
        }

    def prune(self, in_alarms: Collection[int]) -> None:
        """Delete the spare files that no alarm refers to and no later version depends on."""
        spare = self.spare.difference(in_alarms)
        needed: set[int | None] = set()
        for version in self.kept.values():
            in_use = version.standing not in _FILES_KEPT
            if in_use or version.id not in spare:
                details = details_of(version)
                needed.update([version.id, *details.anchors, details.replaced if in_use else None])
                needed.update(each.version for each in details.course.retired)
        for number in (spare - needed) & self.kept.keys():
            version = self.kept[number]
            self.update(version, details_of(version).but(pruned=True))
            self._store.put(ModelFile(number, None))
            del self.kept[number]
