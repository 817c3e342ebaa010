import dataclasses
import io
import json
import pickle
import subprocess
import sys
import zipfile

import pytest

from offnorm.models import file
from offnorm.models.errors import ModelError
from offnorm.models.file.keys import PARTS


def rewritten(model, change):
    source, out = zipfile.ZipFile(io.BytesIO(file.dumps(model))), io.BytesIO()
    document = json.loads(source.read("model.json"))
    change(document)
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        archive.writestr("arrays.bin", source.read("arrays.bin"))
    return out.getvalue()


def test_the_file_is_complete(model):
    lineage = {"part": "mode", "fields": [1, {"array": "f", "shape": [1], "offset": 0}]}
    model = model.with_lineage(lineage).with_alarm(on_delay=9)
    loaded = file.loads(file.dumps(model))
    assert loaded.lineage == lineage
    for name in ("tags", "period", "settings", "summary", "statistics", "batch"):
        assert getattr(loaded, name) == getattr(model, name)


def test_every_field_has_a_key():
    for kind, keys in PARTS.values():
        assert sorted(keys.values()) == sorted(field.name for field in dataclasses.fields(kind))


def test_a_field_can_be_renamed_and_saved_models_still_open(model, monkeypatch):
    saved = file.dumps(model)
    renamed = dataclasses.make_dataclass("Renamed", ["moved", "first_value", "longest_run"])
    keys = PARTS["profile"][1] | {"value": "first_value"}
    monkeypatch.setitem(PARTS, "profile", (renamed, keys))
    assert (file.loads(saved).profile.first_value == model.profile.value).all()


def test_foreign_and_damaged_files_are_refused(model):
    data = file.dumps(model)
    flipped = bytearray(data)
    flipped[len(data) // 2] ^= 1

    def fields(document):
        return document["model"]

    for bad in (
        b"",
        b"time,a\n1,2\n",
        pickle.dumps({"format": file.FORMAT}),
        data[: len(data) // 2],
        bytes(flipped),
        rewritten(model, lambda document: document["model"].update({"part": "Popen"})),
        rewritten(model, lambda document: fields(document)["tags"].pop()),
        rewritten(model, lambda document: fields(document).update(modes=[])),
    ):
        with pytest.raises(ModelError, match="not an offnorm model"):
            file.loads(bad)


def test_a_newer_file_asks_for_an_upgrade(model):
    with pytest.raises(ModelError, match="upgrade"):
        file.loads(rewritten(model, lambda document: document.update(version=file.VERSION + 1)))


def test_an_oversized_model_is_neither_written_nor_read(model, monkeypatch):
    data = file.dumps(model)
    monkeypatch.setattr(file, "MAX_BYTES", 1000)
    with pytest.raises(ModelError, match="over"):
        file.loads(data)
    with pytest.raises(ModelError, match="over"):
        file.dumps(model)


def test_what_was_learned_cannot_be_changed_afterwards(model):
    with pytest.raises(ModelError, match="training again"):
        model.with_alarm(false_rate=0.1)


def test_scoring_does_not_import_scipy(model):
    script = (
        "import sys, numpy; from offnorm.models import amend, file, review, rows;"
        "m = file.loads(sys.stdin.buffer.read());"
        "m.score(rows.Rows(m.tags, numpy.ones((9, 8))), m.start(), True);"
        "sys.exit('scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], input=file.dumps(model), check=True)
