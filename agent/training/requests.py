"""Fetches what a person's request needs from the store, and then hands it to the policy."""

import asyncio
import base64
from functools import partial

from offnorm.agent import actions
from offnorm.agent.errors import InputError, OperationError
from offnorm.agent.learning import choosing, install, marking, requests
from offnorm.agent.learning.install import Prepared
from offnorm.agent.learning.policy import Policy
from offnorm.agent.learning.spans import Span
from offnorm.agent.pipeline.records import Alarm, Version
from offnorm.agent.store import queries
from offnorm.agent.store.store import Store
from offnorm.agent.store.training import find_batch, versions_in_alarms
from offnorm.agent.times import wall_clock


async def perform(action: actions.Action, who: str, policy: Policy, store: Store) -> str:
    """Returns what was done, in a line."""
    match action:
        case actions.Promote():
            version, prepared = await _chosen(policy, store, action.version, approving=True)
            return choosing.promote(policy, version, prepared, who, wall_clock())
        case actions.RollBack():
            number = action.version or choosing.version_before(policy)
            version, prepared = await _chosen(policy, store, number)
            return choosing.roll_back(policy, version, prepared, who, wall_clock())
        case actions.Resume():
            return choosing.resume(policy, await _waiting(policy, store), who)
        case actions.Approve():
            number = choosing.to_approve(policy, action.version)
            version, prepared = await _chosen(policy, store, number, approving=True)
            return choosing.approve(policy, version, prepared, who)
        case actions.ImportModel():
            imported = await asyncio.to_thread(_imported, action, policy)
            return choosing.import_(policy, imported, action.file, who, wall_clock())
        case actions.MarkPeriod(batch=str(label)):
            batch = await _batch_span(policy, store, label, requests.latest_time(policy))
            return requests.mark_batch(policy, action, batch, who)
    return requests.perform(action, who, policy)


async def take_verdict(alarm: Alarm, who: str, policy: Policy, store: Store) -> str:
    batch = await _batch_span(policy, store, alarm.batch, alarm.raised) if alarm.batch else None
    return marking.take_verdict(policy, alarm, batch, who)


async def prune(policy: Policy, store: Store) -> None:
    if not policy.versions.spare or not await store.flush():
        return
    try:
        in_alarms = await store.read(partial(versions_in_alarms, unit=policy.unit.name))
    except OperationError:
        return  # there will be another chance, and what led here has been done
    policy.versions.prune(in_alarms)


async def _batch_span(policy: Policy, store: Store, label: str, by: int) -> Span | None:
    await store.flush()
    return await store.read(partial(find_batch, unit=policy.unit.name, label=label, by=by))


def _imported(action: actions.ImportModel, policy: Policy) -> Prepared | str:
    try:
        content = base64.b64decode(action.content)
    except ValueError as error:
        return str(error)
    return install.prepare_file(content, policy.config, {}, every_tag=True)


async def _find(policy: Policy, store: Store, number: int) -> Version:
    """A version that still has its file."""
    if number in policy.versions.kept:
        return policy.versions.kept[number]
    stored = await store.read(partial(queries.find_version, model_id=number))
    if stored is None or stored.unit != policy.unit.name:
        raise InputError(f"{policy.unit.name} has no version {number}; see `offnorm models list`")
    raise InputError(f"the file of version {number} has been pruned; choose a later one")


async def _prepared(
    policy: Policy, store: Store, version: Version, approving: bool = False
) -> Prepared | str:
    committed = await store.flush()
    content = await store.read(partial(queries.model_file, model_id=version.id))
    if content is None and not committed:
        raise OperationError(
            f"version {version.id} is not stored yet: the database cannot be written to"
        )
    # It is empty if it was lost with a damaged database.
    return await asyncio.to_thread(
        install.prepare_stored, version, content or b"", policy.config, approving=approving
    )


async def _chosen(
    policy: Policy, store: Store, number: int, *, approving: bool = False
) -> tuple[Version, Prepared]:
    prepared = await _prepared(policy, store, await _find(policy, store, number), approving)
    # It may have taken over, or been pruned, while its file was read.
    version = await _find(policy, store, number)
    if isinstance(prepared, str):
        raise InputError(f"version {number} cannot serve the unit: {prepared}")
    return version, prepared


async def _waiting(policy: Policy, store: Store) -> Prepared | str | None:
    while (waiting := policy.versions.waiting) is not None:
        prepared = await _prepared(policy, store, waiting)
        if policy.versions.waiting == waiting:  # a newer one may have come while its file was read
            return prepared
    return None
