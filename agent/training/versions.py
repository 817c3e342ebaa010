"""One unit's model versions: which is in force, which waits, and whose files are kept.

Whatever changes here is put in the store with no `await` in between, so it is one commit: a kill
leaves the old version in force or the new one, never both or neither.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.pipeline.records import Event, ModelFile, Standing, Version
from offnorm.agent.pipeline.unit import Offer, Unit
from offnorm.agent.store import queries
from offnorm.agent.store.store import Store
from offnorm.agent.store.training import versions_in_alarms
from offnorm.agent.times import wall_clock
from offnorm.agent.training.details import ITSELF, Details
from offnorm.models.file import dumps
from offnorm.models.model import Model

_FILES_KEPT = {Standing.RETIRED: 5, Standing.REJECTED: 3}


def details_of(version: Version) -> Details:
    return Details.model_validate(version.details)


class Versions:
    """`kept` are those that still have a file. `changed` is told of each new version in force."""

    def __init__(
        self,
        unit: Unit,
        store: Store,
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
        self, model: Model, content: bytes, origin: str, details: Details, approved_by: str | None
    ) -> Version:
        """A new version, which stands nowhere until it is put in force, held or rejected."""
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
            wall_clock(),
            origin,
            Standing.RETIRED,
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

    def announce(
        self, what: str, message: str, who: str | None = None, version: Version | None = None
    ) -> str:
        unit, data = self._unit, {} if version is None else {"version": version.id}
        self._store.put(
            Event(f"model.{what}", message, unit.name, unit.annunciator.time, who, data)
        )
        return message

    async def file_of(self, version: Version) -> bytes:
        """Empty if it was lost with a damaged database."""
        committed = await self._store.flush()
        content = await self._store.read(partial(queries.model_file, model_id=version.id))
        if content is None and not committed:
            raise OperationError(
                f"version {version.id} is not stored yet: the database cannot be written to"
            )
        return content or b""

    def resume(self, version: Version, model: Model) -> None:
        """Go on with the version that is in force already."""
        self._swap(version, model)
        self._unit.provisional = version.details["provisional"]

    def put_in_force(
        self, version: Version, model: Model, why: str, who: str | None = None, back: bool = False
    ) -> str:
        """At once. Going `back` keeps the version's own past, so that one can go back further."""
        self._swap(version, model)
        return self._record_in_force(version, why, who, back)

    def _swap(self, version: Version, model: Model) -> None:
        unit, course = self._unit, details_of(version).course
        unit.swap(version, model)
        if course.shifts and unit.scorer and (recent := unit.recent.rows()):
            # Or the monitors would remember the old transmitter's readings as a fault.
            unit.scorer.warm(course.as_read_now(recent), unit.out_of_service)

    def _record_in_force(self, version: Version, why: str, who: str | None, back: bool) -> str:
        details = details_of(version)
        if (before := self.active) is not None:
            self.update(before, standing=Standing.RETIRED, note=f"replaced by {version.id}")
            details = details if back else details.but(replaced=before.id)
        version = self.update(version, details, standing=Standing.ACTIVE, note=why)
        self.withdraw(f"version {version.id} took over first")
        self._unit.provisional = details.provisional
        self._changed(version)
        return self.announce("promoted", f"model {version.id} is in force: {why}", who, version)

    def hold(self, version: Version, why: str) -> str:
        self.withdraw(f"version {version.id} is newer")
        self.update(version, standing=Standing.WAITING, note=why)
        return self.announce("waiting", f"model {version.id} {why}", version=version)

    def offer(self, model: Model) -> None:
        """Let the waiting version take over at the next quiet moment."""
        version = self.waiting
        assert version is not None

        def taken() -> None:
            self._record_in_force(version, "it passed the gate", None, back=False)

        self._unit.offer = Offer(version, model, taken)

    def reject(self, version: Version, why: str) -> str:
        self.update(version, standing=Standing.REJECTED, note=why)
        return self.announce("rejected", f"model {version.id} rejected: {why}", version=version)

    def withdraw(self, why: str) -> None:
        if (version := self.waiting) is not None:
            self._unit.offer = None
            self.reject(version, why)

    def give_up(self, version: Version, why: str) -> None:
        """The version in force cannot serve any more."""
        self.update(version, standing=Standing.RETIRED, note=why)
        self._unit.drop_model("the model no longer fits the unit")
        self.announce("retired", f"model {version.id} is out of force: {why}", version=version)

    def save_again(self) -> None:
        """The two whose models are in memory: the one in force, and the one about to be."""
        for each in (self._unit.scorer, self._unit.offer):
            if each is not None:
                self._store.put(self.kept[each.version.id])
                self._store.put(ModelFile(each.version.id, dumps(each.model)))

    async def find(self, number: int) -> Version:
        """A version that can be put in force."""
        if number in self.kept:
            return self.kept[number]
        stored = await self._store.read(partial(queries.find_version, model_id=number))
        if stored is None or stored.unit != self._unit.name:
            raise InputError(
                f"{self._unit.name} has no version {number}; see `offnorm models list`"
            )
        raise InputError(f"the file of version {number} has been pruned; choose a later one")

    async def prune(self) -> None:
        """Delete the old files that no alarm refers to and no later version depends on."""
        spare: set[int] = set()
        for standing, count in _FILES_KEPT.items():
            spare.update(sorted(n for n, v in self.kept.items() if v.standing is standing)[:-count])
        if not spare or not await self._store.flush():
            return
        try:
            spare -= await self._store.read(partial(versions_in_alarms, unit=self._unit.name))
        except OperationError:
            return  # there will be another chance, and what led here has been done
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
