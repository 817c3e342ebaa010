"""Takes a unit up where the store says that it left off: first reading, then applying."""

import asyncio
from dataclasses import dataclass

from sqlalchemy import Connection

from offnorm.agent.config.unit import UnitConfig
from offnorm.agent.learning import install
from offnorm.agent.learning.install import Prepared
from offnorm.agent.learning.job import Purpose, are_alike
from offnorm.agent.learning.life import Move
from offnorm.agent.learning.policy import Policy
from offnorm.agent.learning.state import TrainingState
from offnorm.agent.pipeline.records import Layout, Mark, Standing, Version
from offnorm.agent.store import queries
from offnorm.agent.store.blocks import list_segments
from offnorm.agent.store.store import Store
from offnorm.agent.store.training import count_stored
from offnorm.agent.times import EARLIEST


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
        each.id: await asyncio.to_thread(install.prepare_stored, each, files[each.id], config)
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


def restore(policy: Policy, stored: Stored, now: int) -> None:
    """Put the stored model in force, unless the unit has changed so that it cannot serve."""
    versions, state = policy.versions, policy.state
    # One that was set aside comes back if the change to the unit is undone.
    if (version := versions.active or versions.kept.get(state.unfit or 0)) is not None:
        if not isinstance(prepared := stored.models[version.id], str):
            why = "it fits the unit again"
            install.put_in_force(policy, version, prepared, Move.RESTORE, why, None, now)
        elif version.standing is Standing.ACTIVE:
            versions.give_up(version, prepared)
            state.unfit, state.creep = version.id, None
            policy.save()
            # The next model will number its modes afresh. The other orders hold for any model.
            policy.cancel(
                lambda order: order.purpose is Purpose.RETIRE_MODE,
                f"is cancelled: version {version.id} is out of force",
                None,
            )
    if (waiting := versions.waiting) is not None:
        install.offer_waiting(policy, stored.models[waiting.id])
    policy.has_collected(stored.collected, policy.counter.collected)
