"""`backup` and `restore`."""

from pathlib import Path
from typing import Annotated

import typer

from offnorm.agent.cli.common import ConfigFile, open_database, read_data_dir
from offnorm.agent.errors import InputError


def backup(
    config_file: ConfigFile,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="The copy to make. It must not exist yet.")
    ],
) -> None:
    """Copy the database, models included, while the agent goes on."""
    from offnorm.agent.store.folder import copy_database

    data_dir = read_data_dir(config_file)
    if (database := open_database(data_dir)) is None:
        raise InputError(f"nothing to back up: the agent has not run on {data_dir}")
    if file.exists():
        raise InputError(f"{file} exists already; name a new file")
    if not file.absolute().parent.is_dir():
        raise InputError(f"{file.parent} is not a folder")
    copy_database(database.path, file)
    print(f"{file}: {file.stat().st_size / 1e6:.1f} MB, checked")


def restore(
    config_file: ConfigFile,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file from `backup`.")],
) -> None:
    """Put a backup in place, with the agent stopped. The present database is kept beside it."""
    from offnorm.agent.store.folder import restore_database

    kept = restore_database(file, read_data_dir(config_file))
    print(f"restored {file}" + (f"; the earlier database is now {kept}" if kept else ""))
