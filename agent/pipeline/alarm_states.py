"""The states of a unit's alarm, after ISA-18.2, as one table.

The process raises and clears; a person acknowledges, shelves, and takes out of service; the running
tag suppresses. A pair that is not in the table changes nothing. Two choices are our own:

- A standing alarm is announced again when it worsens, even if it is shelved or nobody has
  acknowledged it, so that it cannot hide the next fault.
- Suppression leaves an unacknowledged alarm alone, so that the fault which tripped a unit is still
  on the list when somebody comes to look.
"""

from enum import StrEnum


class AlarmState(StrEnum):
    NORMAL = "normal"
    UNACKNOWLEDGED = "unacknowledged"
    ACKNOWLEDGED = "acknowledged"
    RETURNED_UNACKNOWLEDGED = "returned_unacknowledged"
    SHELVED = "shelved"
    SUPPRESSED = "suppressed"
    OUT_OF_SERVICE = "out_of_service"


class Trigger(StrEnum):
    RAISE = "raise"
    CLEAR = "clear"
    WORSEN = "worsen"
    ACKNOWLEDGE = "acknowledge"
    SHELVE = "shelve"
    UNSHELVE = "unshelve"
    SUPPRESS = "suppress"
    UNSUPPRESS = "unsuppress"
    REMOVE = "remove"
    RETURN = "return"


S, T = AlarmState, Trigger

TRANSITIONS: dict[tuple[AlarmState, Trigger], AlarmState] = {
    (S.NORMAL, T.RAISE): S.UNACKNOWLEDGED,
    (S.NORMAL, T.SUPPRESS): S.SUPPRESSED,
    (S.UNACKNOWLEDGED, T.ACKNOWLEDGE): S.ACKNOWLEDGED,
    (S.UNACKNOWLEDGED, T.CLEAR): S.RETURNED_UNACKNOWLEDGED,
    (S.UNACKNOWLEDGED, T.WORSEN): S.UNACKNOWLEDGED,
    (S.ACKNOWLEDGED, T.CLEAR): S.NORMAL,
    (S.ACKNOWLEDGED, T.WORSEN): S.UNACKNOWLEDGED,
    (S.RETURNED_UNACKNOWLEDGED, T.ACKNOWLEDGE): S.NORMAL,
    (S.RETURNED_UNACKNOWLEDGED, T.RAISE): S.UNACKNOWLEDGED,
    (S.SHELVED, T.UNSHELVE): S.NORMAL,
    (S.SHELVED, T.WORSEN): S.UNACKNOWLEDGED,
    (S.SUPPRESSED, T.UNSUPPRESS): S.NORMAL,
    (S.OUT_OF_SERVICE, T.RETURN): S.NORMAL,
    **{(state, T.SHELVE): S.SHELVED for state in S if state is not S.OUT_OF_SERVICE},
    **{(state, T.REMOVE): S.OUT_OF_SERVICE for state in S},
}
