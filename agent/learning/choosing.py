"""A person chooses which version is in force."""

from offnorm.agent.errors import InputError
from offnorm.agent.learning import install
from offnorm.agent.learning.details import digest
from offnorm.agent.learning.install import Prepared
from offnorm.agent.learning.life import LIFE, Move
from offnorm.agent.learning.policy import Policy
from offnorm.agent.learning.requests import in_force
from offnorm.agent.learning.versions import details_of
from offnorm.agent.pipeline.records import ModelFile, Origin, Standing, Version


def promote(policy: Policy, version: Version, prepared: Prepared, who: str, now: int) -> str:
    _require(version, Move.PROMOTE)
    version = _approved(policy, version, prepared, who)
    return install.put_in_force(
        policy, version, prepared, Move.PROMOTE, "promoted by hand", who, now
    )


def version_before(policy: Policy) -> int:
    if (number := details_of(in_force(policy)[0]).replaced) is None:
        raise InputError(f"{policy.unit.name} had no model before this one")
    return number


def roll_back(policy: Policy, version: Version, prepared: Prepared, who: str, now: int) -> str:
    _require(version, Move.ROLL_BACK)
    policy.state.paused_by, active = who, policy.versions.active
    why = "rolled back" if active is None else f"rolled back from {active.id}"
    done = install.put_in_force(policy, version, prepared, Move.ROLL_BACK, why, who, now)
    return f"{done}; automatic promotion is paused until `offnorm models resume`"


def _require(version: Version, move: Move) -> None:
    if version.standing is Standing.ACTIVE:
        raise InputError(f"version {version.id} is in force already")
    if (version.standing, move) not in LIFE:
        raise InputError(f"version {version.id} was never in force; promote it instead")


def resume(policy: Policy, waiting: Prepared | str | None, who: str) -> str:
    """`waiting` is the model of the version that waits, if one does."""
    if policy.state.paused_by is None:
        raise InputError(f"automatic promotion is not paused for {policy.unit.name}")
    policy.state.paused_by = None
    policy.save()
    if waiting is not None:
        install.offer_waiting(policy, waiting)
    return policy.versions.announce("resumed", "automatic promotion is resumed", who)


def to_approve(policy: Policy, number: int | None) -> int:
    version, _ = in_force(policy)
    if number not in (None, version.id):
        raise InputError(f"version {version.id} is the one in force; promote {number} instead")
    return version.id


def approve(policy: Policy, version: Version, prepared: Prepared, who: str) -> str:
    to_approve(policy, version.id)  # another may have taken over while its file was read
    version = _approved(policy, version, prepared, who)
    policy.versions.resume(version, prepared.model)
    policy.versions.withdraw(f"it was measured against the anchor before {version.id}")
    policy.state.creep = None
    policy.save()
    policy.reconsider()
    message = f"model {version.id} approved; creep is counted from it"
    return policy.versions.announce("approved", message, who, version)


def _approved(policy: Policy, version: Version, prepared: Prepared, who: str) -> Version:
    details = details_of(version).as_own_anchor().but(anchor=version.id, provisional=False)
    if (sha256 := digest(prepared.content)) != details.sha256:
        policy.store.put(ModelFile(version.id, prepared.content))
        details = details.but(sha256=sha256)
    return policy.versions.update(version, details, approved_by=who)


def import_(policy: Policy, prepared: Prepared | str, file: str, who: str, now: int) -> str:
    if isinstance(prepared, str):
        raise InputError(f"{file or 'the file'} cannot serve {policy.unit.name}: {prepared}")
    return install.adopt(policy, prepared, Origin.IMPORTED, who, file, now)
