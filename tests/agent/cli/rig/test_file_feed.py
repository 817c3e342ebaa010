"""A replay shows the agent what `score` reads in the same file."""

import numpy as np

from offnorm.agent.cli.rig.file_feed import file_feed
from offnorm.agent.tables.dialect import Dialect
from offnorm.agent.times import SECOND, format_time
from tests.support.files import MINUTE, history, save

HEAD, *BODY = history(8)


def played(path, batch_column=None):
    feed, frames = file_feed(path, Dialect(), batch_column, None), []
    while feed.due is not None:
        frames.append(feed.take())
    return [frame for frame in frames[:-1] if frame.values is not None]


def batches(folder, name, ids, batch_column=None):
    rows = [[*HEAD, name], *([*row, ids[at // 2]] for at, row in enumerate(BODY))]
    return [frame.labels[name] for frame in played(save(folder, rows), batch_column)[::2]]


def test_batch_ids_are_served_as_they_are_written(tmp_path):
    for ids in (["7.1", "7.10", "7.2", "7.3"], [f"2026-03-0{day}" for day in "1234"]):
        assert batches(tmp_path, "Lot No", ids, "lot_no") == ids
    assert batches(tmp_path, "batch_id", [0, 7, 0, 8]) == ["", "7", "", "8"]


def test_tags_that_are_read_in_turn_hold_until_the_next_scan(tmp_path):
    rows = [["time", *"abcdef"]]
    for scan, tag in np.ndindex(5, 6):
        time = format_time(10**15 + scan * MINUTE + tag * SECOND)
        rows.append([time, *(scan + 0.5 if at == tag else "" for at in range(6))])
    frames = played(save(tmp_path, rows))
    assert len(frames) == 30
    assert frames[8].values.tolist() == [1.5, 1.5, 1.5, 0.5, 0.5, 0.5]
