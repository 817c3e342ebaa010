"""The life of a model version, as one table.

A version is made, and then rejected, held or put in force in the same commit. After that, only a
person brings back one that was rejected or retired, unless a change to the unit is undone. A pair
that is not in the table is not allowed.
"""

from enum import StrEnum

from offnorm.agent.pipeline.records import Standing


class Move(StrEnum):
    REJECT = "reject"
    HOLD = "hold"
    WITHDRAW = "withdraw"
    TAKE_OVER = "take over"
    PROMOTE = "promote"
    ROLL_BACK = "roll back"
    REPLACE = "replace"
    GIVE_UP = "give up"
    RESTORE = "restore"


S, M = Standing, Move

LIFE: dict[tuple[Standing, Move], Standing] = {
    (S.NEW, M.REJECT): S.REJECTED,
    (S.NEW, M.HOLD): S.WAITING,
    (S.NEW, M.TAKE_OVER): S.ACTIVE,
    (S.WAITING, M.WITHDRAW): S.REJECTED,
    (S.WAITING, M.TAKE_OVER): S.ACTIVE,
    (S.WAITING, M.PROMOTE): S.ACTIVE,
    (S.ACTIVE, M.REPLACE): S.RETIRED,
    (S.ACTIVE, M.GIVE_UP): S.RETIRED,
    (S.REJECTED, M.PROMOTE): S.ACTIVE,
    (S.RETIRED, M.PROMOTE): S.ACTIVE,
    (S.RETIRED, M.ROLL_BACK): S.ACTIVE,
    (S.RETIRED, M.RESTORE): S.ACTIVE,
}
