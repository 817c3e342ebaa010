"""A model on disk."""

import os
from pathlib import Path

from offnorm.agent.drafts import replacing
from offnorm.agent.errors import InputError
from offnorm.models.errors import ModelError
from offnorm.models.file import MAX_BYTES, dumps, loads
from offnorm.models.model import Model


def read_model(path: Path) -> Model:
    return read_model_file(path)[0]


def read_model_file(path: Path) -> tuple[Model, bytes]:
    """The model, and the very bytes that it was read from."""
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > 2 * MAX_BYTES:
                raise ModelError("too large to be a model file")
            content = file.read()
        return loads(content), content
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ModelError as error:
        raise InputError(f"{path}: {error}") from None


def check_writable(path: Path) -> None:
    """Before the work of training. A mistyped name must not cost anyone their data."""
    folder = path.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{path}: its folder does not exist or cannot be written to")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a regular file; name the model file itself")
    if path.suffix.lower() in (".csv", ".xlsx", ".parquet", ".toml", ".db") and path.exists():
        raise InputError(f"{path}: would be overwritten; name a model file, such as unit.model")


def write_model(path: Path, model: Model) -> None:
    with replacing(path) as file:
        file.write(dumps(model))
