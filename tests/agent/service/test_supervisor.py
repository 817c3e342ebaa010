import asyncio

from offnorm.agent.errors import OperationError
from offnorm.agent.service import supervisor
from offnorm.agent.service.supervisor import Part, Supervisor


async def test_a_part_that_fails_is_a_problem_and_is_tried_again(monkeypatch):
    monkeypatch.setattr(supervisor, "_RETRY_S", 0.01)
    parts, back, seen = Supervisor(), asyncio.Event(), []

    async def fails_once():
        seen.append([problem.kind for problem in parts.problems()])
        if len(seen) == 1:
            raise OperationError("no port")
        back.set()
        await asyncio.Event().wait()

    parts.start("web", Part(fails_once))
    await back.wait()
    await parts.stop_all_but({})
    assert seen == [[], ["web_failed"]]
    assert parts.problems() == []
