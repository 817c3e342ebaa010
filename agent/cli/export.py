"""`export`."""

from offnorm.agent.cli.common import (
    ConfigFile,
    Since,
    UnitName,
    Until,
    open_database,
    read_config,
    require_unit,
)
from offnorm.agent.cli.output import results
from offnorm.agent.errors import InputError
from offnorm.agent.times import parse_time


def export(
    config_file: ConfigFile, unit: UnitName, since: Since = None, until: Until = None
) -> None:
    """Print a unit's stored samples and scores as CSV."""
    from offnorm.agent.pipeline.annunciator import ANNOUNCEMENTS
    from offnorm.agent.pipeline.changes import BEGAN, ENDED
    from offnorm.agent.pipeline.records import Layout, Standing
    from offnorm.agent.store.blocks import list_segments, read_blocks, read_last, stored_units
    from offnorm.agent.store.queries import event_times, list_marks, list_versions
    from offnorm.agent.tables.export import export_blocks, marking_a_cut
    from offnorm.agent.times import EARLIEST, LATEST

    config = read_config(config_file)
    start = EARLIEST if since is None else parse_time(since)
    end = LATEST if until is None else parse_time(until)
    if (database := open_database(config.data_dir)) is None:
        require_unit(unit, config.units)
        raise InputError(f"nothing to export: the agent has not run on {config.data_dir}")
    with database.read() as connection:
        require_unit(unit, [*config.units, *stored_units(connection)])
        segments = [s for s in list_segments(connection, unit) if s.start <= end and s.end >= start]
        versions = list_versions(connection, unit)
        announced, marks = (
            event_times(connection, unit, ANNOUNCEMENTS),
            list_marks(connection, unit),
        )
        changed = [
            (time, kind == BEGAN)
            for kind in (ENDED, BEGAN)
            for time in event_times(connection, unit, (kind,))
        ]
        before = read_last(connection, segments[0], 1, start - 1) if segments else []
    layouts: list[Layout] = [segment.layout for segment in segments]
    if not layouts and unit in config.units:
        layouts = [config.units[unit].layout(unit)]
    used = (Standing.ACTIVE, Standing.RETIRED)
    blocks = (block for segment in segments for block in read_blocks(database, segment, start, end))
    by_id = {version.id: version for version in versions if version.standing in used}
    with results() as out:
        export_blocks(out, layouts, by_id, marking_a_cut(blocks, before), announced, changed, marks)
