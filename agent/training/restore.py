"""Takes a unit up where the store says that it left off: first reading, then applying."""

from dataclasses import dataclass

from sqlalchemy import Connection

from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.pipeline.records import Layout, Mark, Standing, Version
from offnorm.agent.store import queries
from offnorm.agent.store.blocks import EARLIEST, list_segments
from offnorm.agent.store.store import Store
from offnorm.agent.store.training import count_stored
from offnorm.agent.training import install
from offnorm.agent.training.install import Prepared
from offnorm.agent.training.job import Purpose, are_alike
from offnorm.agent.training.state import TrainingState
from offnorm.agent.training.unit_training import UnitTraining


@dataclass(frozen=True)
class Stored:
    """models: the versions that may serve, by id; or why one cannot.
    collected: the samples or batches that a first model could learn from.
    """

    versions: list[Version]
    marks: list[Mark]
    models: dict[int, Prepared | str]
    collected: int


async def read_stored(store: Store, layout: Layout, config: UnitConfig) -> Stored:
    """Changes nothing."""
    state = TrainingState.of(layout.unit, store.memos)

    def read(connection: Connection) -> tuple[list[Version], list[Mark], dict[int, bytes], int]:
        versions = queries.list_versions(connection, layout.unit)
        files = {
            each.id: queries.model_file(connection, each.id) or b""
            for each in versions
            if each.standing in (Standing.ACTIVE, Standing.WAITING) or each.id == state.unfit
        }
        collected = count_collected(connection, layout, state.start_at, config.to_collect)
        return versions, queries.list_marks(connection, layout.unit), files, collected

    versions, marks, files, collected = await store.read(read)
    models = {
        each.id: await install.prepare_stored(each, files[each.id], config)
        for each in versions
        if each.id in files
    }
    return Stored(versions, marks, models, collected)


def count_collected(connection: Connection, layout: Layout, since: int | None, need: int) -> int:
    """The count stops once it has reached `need`."""
    count = 0
    for segment in reversed(list_segments(connection, layout.unit)):
        if count < need and are_alike(segment.layout, layout):
            count += count_stored(connection, segment, since or EARLIEST, need)
    return count


def restore(training: UnitTraining, stored: Stored) -> None:
    """Put the stored model in force, unless the unit has changed so that it cannot serve."""
    versions, state = training.versions, training.state
    # One that was set aside comes back if the change to the unit is undone.
    if (version := versions.active or versions.kept.get(state.unfit or 0)) is not None:
        if not isinstance(prepared := stored.models[version.id], str):
            install.put_in_force(training, version, prepared, "it fits the unit again")
        elif version.standing is Standing.ACTIVE:
            versions.give_up(version, prepared)
            state.unfit, state.creep = version.id, None
            training.save()
            # The next model will number its modes afresh. The other orders hold for any model.
            training.cancel(
                lambda order: order.purpose is Purpose.RETIRE_MODE,
                f"is cancelled: version {version.id} is out of force",
                None,
            )
    if (waiting := versions.waiting) is not None:
        install.offer_waiting(training, stored.models[waiting.id])
    training.has_collected(stored.collected, training.counter.collected)
