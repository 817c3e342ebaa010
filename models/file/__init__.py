"""The model file: a zip archive of one JSON document and plain arrays. Nothing in it is run.

`keys` names all that the document holds, and `upgrades` brings an older one up to date.
"""

import io
import json
import zipfile
from typing import Any

import numpy as np

from offnorm.models.errors import ModelError
from offnorm.models.file.keys import PARTS, from_document, to_document
from offnorm.models.file.upgrades import UPGRADES
from offnorm.models.model import Model

FORMAT = "offnorm-model"
VERSION = max(UPGRADES) + 1
MAX_BYTES = 512 * 2**20

_DTYPES = {"f": "<f8", "i": "<i8", "b": "|b1"}


def dumps(model: Model) -> bytes:
    """The same model always gives the same bytes."""
    arrays = io.BytesIO()

    def place(array: np.ndarray) -> dict[str, Any]:
        found = {"array": array.dtype.kind, "shape": array.shape, "offset": arrays.tell()}
        arrays.write(array.astype(_DTYPES[array.dtype.kind], copy=False).tobytes())
        return found

    document = {"format": FORMAT, "version": VERSION, "model": to_document(model, PARTS)}
    text = json.dumps(document, default=place)
    if arrays.tell() + len(text) > MAX_BYTES:
        raise ModelError(f"the model is over {MAX_BYTES >> 20} MiB; split the unit into several")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in (("model.json", text.encode()), ("arrays.bin", arrays.getbuffer())):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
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
            content = _with_arrays(document["model"], archive.read("arrays.bin"))
        for version in range(document["version"], VERSION):
            content = UPGRADES[version](content)
        model: Model = from_document(content, PARTS)
        _try_out(model)
    except ModelError:
        raise
    except Exception as error:  # Damage can surface as any error of zipfile, json or NumPy.
        raise ModelError(
            "not an offnorm model file, or a damaged one; make one with `offnorm train`"
        ) from error
    return model


def _with_arrays(value: Any, arrays: bytes) -> Any:
    """The document with each array in place of its address."""
    match value:
        case {"json": _}:
            return value
        case {"array": kind, "shape": shape, "offset": offset}:
            return np.ndarray(shape, _DTYPES[kind], arrays, offset).copy()
        case dict():
            return {key: _with_arrays(item, arrays) for key, item in value.items()}
        case list():
            return [_with_arrays(item, arrays) for item in value]
    return value


def _try_out(model: Model) -> None:
    """Raises if the parts do not fit together, which must not come out first in the service."""
    if len(model.profile.moved) != len(model.tags) or not len(model.watched):
        raise ValueError
    values = model.kinds.prepare(np.zeros((1, len(model.tags))), np.zeros(1, np.int64), None)[0]
    values = np.nan_to_num(values)
    for mode in model.modes:
        places = np.zeros(1, dtype=np.int64) if model.batch else None
        z = mode.deviations(values, places, None)[0]
        verdict = mode.score(z, places, True, np.zeros(1, np.int64), 0, None)
        if verdict.statistics.shape[1] + (model.batch or model.quick is not None) != len(
            model.statistics
        ):
            raise ValueError
