"""A unit, a real store and the trainer, in step: the plant waits while a model is trained.

So every retraining that a schedule could bring about does come about, however slow the machine.
"""

import asyncio
from contextlib import asynccontextmanager
from functools import cache
from unittest.mock import patch

import numpy as np
from pydantic import TypeAdapter

from offnorm.agent.actions import ACTIONS
from offnorm.agent.config.plant import Config
from offnorm.agent.learning import spans
from offnorm.agent.learning.candidates.making import work
from offnorm.agent.learning.job import Job, Outcome
from offnorm.agent.service import operator
from offnorm.agent.service.units import build_unit
from offnorm.agent.store import queries
from offnorm.agent.store.blocks import list_segments, read_blocks
from offnorm.agent.store.database import Database
from offnorm.agent.store.store import Store
from offnorm.agent.times import format_duration, format_time, wall_clock
from offnorm.agent.training.stored import StoredRecords
from offnorm.agent.training.trainer import Trainer
from offnorm.models.file import dumps, loads
from offnorm.models.fit import fit
from offnorm.models.settings import Settings
from tests.support.mixer import PERIOD, START, TAGS, as_samples, mixer_rows

NAME = "mixer"


@cache
def short_model():
    """Of the mixer, from so few samples that any retraining has something to add."""
    return fit([mixer_rows(300, seed=5, first=-5000)], Settings(), period=PERIOD)


def learned(version, rows):
    """Which of the rows the version has learned."""
    return spans.covers(map(tuple, version.details["course"]["learned"]), rows.times)


def plant(folder, tags=TAGS, period=PERIOD, model=None, **keys):
    """`model` is a Model or a path."""
    if hasattr(model, "modes"):
        (folder / "unit.model").write_bytes(dumps(model))
        model = folder / "unit.model"
    nodes = tags if isinstance(tags, dict) else {tag: f"ns=2;s={tag}" for tag in tags}
    unit = {"source": "plc", "period": format_duration(period), "tags": nodes, "model": model}
    return Config.model_validate(
        {
            "data_dir": folder / "data",
            "sources": {"plc": {"url": "opc.tcp://127.0.0.1:1", "security": "none"}},
            "units": {NAME: unit | keys},
        }
    )


async def _in_this_process(job, data_dir, time_limit):
    job, records = (
        Job.model_validate_json(job.model_dump_json()),
        StoredRecords(Database(data_dir), NAME),
    )
    outcome, content = await asyncio.to_thread(work, job, records)
    return TypeAdapter(Outcome).validate_json(outcome.model_dump_json()), content


class TrainingBench:
    def __init__(self, store, history):
        self.store = store
        self.unit = None
        self.trainer = Trainer(store, self._read_history)
        self._history = history

    async def _read_history(self, unit, span):
        if self._history is not None:
            yield as_samples(self._history)

    async def load(self, config):
        """As the agent does at a start or a reload."""
        files = await self.trainer.read_files(config)
        with self.trainer.paused([NAME]):
            await self.store.flush()
            unit = await build_unit(NAME, config.units[NAME], self.store, self.unit)
            await self.trainer.configure(config, {NAME: unit}, files)
        self.unit = unit

    async def settle(self):
        """Until all the work that can be done has been."""
        while True:
            self.trainer._start_work()
            if not (tasks := [task for _, task in self.trainer._tasks.values()]):
                return
            await asyncio.wait(tasks)

    async def feed(self, rows, retrain_every=None):
        step = retrain_every or 100
        for start in range(0, len(rows), step):
            self.unit.feed(as_samples(rows[start : start + step]))
            await (self.run_schedule() if retrain_every else self.settle())

    async def run_schedule(self):
        """The schedule has come round."""
        self.trainer._on_due(NAME)
        await self.settle()

    @staticmethod
    def time(row):
        return START + row * PERIOD

    def at(self, row):
        return format_time(self.time(row))

    async def ask(self, action, **fields):
        """Without waiting for what it starts in the background."""
        action = ACTIONS[action].model_validate({"unit": NAME, **fields})
        return await operator.perform(
            action, "engineer", self.unit, self.store, self.trainer, wall_clock()
        )

    async def act(self, action, **fields):
        done = await self.ask(action, **fields)
        await self.settle()
        return done

    async def read(self, query, *arguments, **keywords):
        await self.store.flush()
        return await self.store.read(lambda connection: query(connection, *arguments, **keywords))

    async def versions(self):
        return await self.read(queries.list_versions, NAME)

    async def stored_model(self):
        return loads(await self.read(queries.model_file, self.active.id))

    async def alarms(self):
        return await self.read(queries.list_alarms, NAME)

    async def events(self, kind="model."):
        return await self.read(queries.list_events, NAME, kind=kind)

    async def column(self, name):
        segments = await self.read(list_segments, NAME)
        blocks = [block for each in segments for block in read_blocks(self.store.database, each)]
        return np.concatenate([getattr(b.judgement, name) for b in blocks if b.judgement])

    @property
    def active(self):
        return self.trainer._units[NAME].versions.active

    @property
    def model(self):
        return self.unit.scorer.model

    @property
    def last(self):
        return self.trainer.outlook(NAME)["last"]

    @property
    def problems(self):
        return {problem.kind: problem.message for problem in self.trainer.problems(NAME)}


@asynccontextmanager
async def training_bench(config, history=None):
    """Jobs run in this process, which saves starting one for each."""
    store = Store(config.data_dir)
    try:
        with patch("offnorm.agent.training.trainer.run_job", _in_this_process):
            bench = TrainingBench(store, history)
            await bench.load(config)
            yield bench
            await bench.trainer.configure(config, {}, {})
    finally:
        await store.close()
