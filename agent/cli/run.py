"""`run` and `reload`."""

from offnorm.agent.cli.common import ConfigFile, read_config
from offnorm.agent.control import ask


def run(config_file: ConfigFile) -> None:
    """Watch the units of a configuration until stopped. This is the service."""
    import asyncio

    from offnorm.agent.service import run as service
    from offnorm.agent.service.logs import set_up_logging

    set_up_logging()
    asyncio.run(service.run(config_file))


def reload(config_file: ConfigFile) -> None:
    """Have the running agent read its configuration again. A bad file changes nothing."""
    print(ask(read_config(config_file).data_dir, {"ask": "reload"}))
