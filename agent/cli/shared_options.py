"""Options that several commands have, declared once. Typer has no such thing of its own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


def with_options(
    group: Callable[..., Any], into: str, command: Callable[..., Result]
) -> Callable[..., Result]:
    """Gives `command` the parameters of `group`, in place of its argument `into`.

    That argument gets what `group` makes of them.
    """
    shared = inspect.signature(group).parameters
    own = [each for name, each in inspect.signature(command).parameters.items() if name != into]

    @functools.wraps(command, assigned=("__module__", "__name__", "__doc__"))
    def run(**given: Any) -> Result:
        made = group(**{name: given.pop(name) for name in shared})
        return command(**given, **{into: made})

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    del run.__wrapped__
    return run
