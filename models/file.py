"""The model file: a zip archive of one JSON document and plain arrays. Nothing in it is run."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.examples import Examples
from offnorm.models.mode import Mode, Section
from offnorm.models.model import Model
from offnorm.models.monitors.table import MONITORS, method
from offnorm.models.scaling import Context, Trajectory
from offnorm.models.settings import Settings
from offnorm.models.summary import SetAside, Summary
from offnorm.models.survey import Profile

FORMAT = "offnorm-model"
VERSION = 1
MAX_BYTES = 512 * 2**20

_FRAME = (Model, Settings, Summary, SetAside, Profile, Mode, Trajectory, Context, Section, Examples)
_PARTS = [part for name in MONITORS for part in method(name).parts]
_CLASSES = {kind.__name__: kind for kind in (*_FRAME, *_PARTS)}
_DTYPES = {"f": "<f8", "i": "<i8", "b": "|b1"}


def dumps(model: Model) -> bytes:
    """The same model always gives the same bytes."""
    arrays = io.BytesIO()
    document = {"format": FORMAT, "version": VERSION, "model": _encode(model, arrays)}
    text = json.dumps(document)
    if arrays.tell() + len(text) > MAX_BYTES:
        raise ModelError(f"the model is over {MAX_BYTES >> 20} MiB; split the unit into several")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), text)
        archive.writestr(zipfile.ZipInfo("arrays.bin"), arrays.getvalue())
    return file.getvalue()


def loads(data: bytes) -> Model:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ModelError(f"the file holds over {MAX_BYTES >> 20} MiB, so it is no model")
            document = json.loads(archive.read("model.json"))
            if document["format"] != FORMAT:
                raise ValueError
            if document["version"] > VERSION:
                raise ModelError(
                    f"the model file has version {document['version']:d} and this offnorm reads"
                    f" up to {VERSION}; upgrade offnorm, or train again"
                )
            model: Model = _decode(document["model"], archive.read("arrays.bin"))
        _try_out(model)
    except ModelError:
        raise
    except Exception as error:  # Damage can surface as any error of zipfile, json or NumPy.
        raise ModelError(
            "not an offnorm model file, or a damaged one; make one with `offnorm train`"
        ) from error
    return model


def _try_out(model: Model) -> None:
    """Raises if the parts do not fit together, which must not come out first in the service."""
    if len(model.profile.moved) != len(model.tags) or not len(model.watched):
        raise ValueError
    for mode in model.modes:
        places = np.zeros(1, dtype=np.int64) if model.batch else None
        verdict = mode.score(np.zeros((1, len(model.tags))), places, True, 0, None)
        # A batch's overrun is the model's own statistic.
        if verdict.statistics.shape[1] + model.batch != len(model.statistics):
            raise ValueError


def _encode(value: Any, arrays: io.BytesIO) -> Any:
    if isinstance(value, np.ndarray):
        place = {"array": value.dtype.kind, "shape": value.shape, "offset": arrays.tell()}
        arrays.write(value.astype(_DTYPES[value.dtype.kind]).tobytes())
        return place
    if is_dataclass(value):
        content = {f.name: _encode(getattr(value, f.name), arrays) for f in fields(value)}
        return {"class": type(value).__name__, "fields": content}
    if isinstance(value, Mapping):
        return {"json": dict(value)}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    return value


def _decode(value: Any, arrays: bytes) -> Any:
    match value:
        case {"array": kind, "shape": shape, "offset": offset}:
            return np.ndarray(shape, _DTYPES[kind], arrays, offset).copy()
        case {"class": name, "fields": content}:
            return _CLASSES[name](**{key: _decode(item, arrays) for key, item in content.items()})
        case {"json": content}:
            return content
        case list():
            return tuple(_decode(item, arrays) for item in value)
    return value
