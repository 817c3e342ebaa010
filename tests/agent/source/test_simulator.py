"""Every row of a replayed file arrives."""

import numpy as np
import pytest

from offnorm.agent.pipeline.samples import Quality
from offnorm.agent.times import SECOND, format_time
from tests.support.collecting import collecting, unit
from tests.support.simulator import node, simulator

START = 1_700_000_000 * SECOND


@pytest.mark.parametrize(("speed", "count", "period"), [("max", 3000, SECOND), (1, 12, 50_000)])
async def test_uneven_times_gaps_and_batches(tmp_path, speed, count, period):
    random = np.random.default_rng(1)
    steps = random.choice([1, 1, 1, 1, 2], count)
    steps[count // 2] = 5000 if speed == "max" else 15
    slots = START + period * np.cumsum(steps)
    times = slots - (steps == 2) * (period // 5)  # some lie off the grid
    values = random.normal(size=count)
    batches = np.where(np.arange(count) < count // 3, "A", "B")
    lines = map("{},{},5,{}".format, map(format_time, times), values.tolist(), batches)
    (tmp_path / "file.csv").write_text("\n".join(["time,x,flat,batch", *lines]))

    config = unit(
        {"x": node("x"), "flat": node("flat")}, f"{period // 1000}ms", batch_tag=node("batch")
    )
    with simulator(tmp_path / "file.csv", speed=speed) as sim:
        async with collecting(sim.url, config, tmp_path) as got:
            await got.latest(Quality.OUT_OF_SERVICE, Quality.OUT_OF_SERVICE)
    rows = got.rows()
    assert rows.times[0] == slots[0]
    arrived = rows[np.isin(rows.times, slots)]
    assert arrived.values.tolist() == [[value, 5] for value in values]
    assert arrived.controls["batch"].tolist() == batches.tolist()
    assert got.blocks["unit"][0].changed["batch"][0]
