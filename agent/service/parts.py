"""The table of parts that run beside the sources. What is not configured is not imported."""

from functools import partial
from typing import TYPE_CHECKING

from offnorm.agent.outputs.output import outputs_of
from offnorm.agent.service.logs import log_events
from offnorm.agent.service.memory import trim_for_ever
from offnorm.agent.service.supervisor import Part
from offnorm.agent.store.housekeeping import Housekeeping
from offnorm.agent.store.retention import Limits

if TYPE_CHECKING:
    from offnorm.agent.service.agent import Agent


def parts_of(agent: "Agent") -> dict[str, Part]:
    config, store = agent.config, agent.store
    limits = Limits(config.store.keep_samples, config.store.keep_alarms, config.store.max_size)
    housekeeping = Housekeeping(store, limits, set(config.units))
    parts = {
        "store": Part(store.run),
        "retention": Part(housekeeping.run, (limits, set(config.units)), housekeeping.problems),
        "log": Part(partial(log_events, store.journal)),
        "memory": Part(trim_for_ever),
        "training": Part(agent.trainer.run),
    }
    if config.web is not None:
        from offnorm.agent.web.server import serve

        parts["web"] = Part(partial(serve, agent, config.web), config.web)
    for output in outputs_of(agent):
        parts[output.name] = Part(output.run, output.settings, output.problems)
    return parts
