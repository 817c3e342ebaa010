"""Columns that say whether a reading is good. Any other reading is missing, whatever its number."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from offnorm.agent.tables.labels import code_labels
from offnorm.agent.tables.names import fold
from offnorm.agent.tables.strings import as_text, matches
from offnorm.models.rows import Flags

QUALITY_NAME = r"(opc)?(quality|status)(code)?"

# Classic OPC says 192 for good and 216 for good by hand, each with two bits for limits.
_OPC_GOOD = r"good.*|(19[2-5]|21[6-9])([.,]0+)?|0x0*[cd][0-9a-f]"
_GOOD = rf"{_OPC_GOOD}|ok|g|gut|true|valid"
_BAD = r"bad|uncertain|questionable|fail|error|invalid|timeout"
_ALARM = r"\b(hi|lo|high|low)+\b|alarm|warn"  # a good reading of a bad process
_CODE = r"-?\d+|0x[0-9a-f]+"


def is_good(cells: pa.Array) -> Flags:
    """For a whole column. Historians have countless words for bad, but few for good."""
    labels, which = code_labels(cells)
    labels = [label.lower() for label in labels]
    counts = np.bincount(which)
    # Good is 0 in OPC UA, and 1, 3 or 100 elsewhere.
    codes = [at for at, label in enumerate(labels) if re.fullmatch(_CODE, label)]
    usual = labels[max(codes, key=counts.__getitem__)] if codes else ""
    if re.fullmatch(r"-\d+|\d{10}|0x[48]\w{7}", usual):  # OPC UA's own Bad and Uncertain
        usual = next((labels[at] for at in codes if not labels[at].strip("0x")), "")
    says_good = labels[counts.argmax()] == "" or any(re.fullmatch(_GOOD, x) for x in labels)

    def good(label: str) -> bool:
        if not label or re.fullmatch(_GOOD, label):
            return True
        if re.fullmatch(_CODE, label):
            return not says_good and label == usual
        return not re.search(_BAD, label) and (not says_good or bool(re.search(_ALARM, label)))

    return np.array(list(map(good, labels)), dtype=bool)[which]


def find_quality_columns(names: Sequence[str], sample: Sequence[pa.Array]) -> dict[int, int]:
    """In a file with a column per tag: the place of each tag that has one, and that of its quality.

    The name alone does not tell, as "Pump status" may well be a tag.
    """
    stems = {_stem(name, "value|val"): at for at, name in enumerate(names)}
    found = {}
    for at, name in enumerate(names):
        if at and re.fullmatch(QUALITY_NAME, fold(name)):  # a lone "quality" may be the product's
            tag = at - 1 if names.count(name) > 1 else at
        else:
            tag = stems.get(_stem(name, f"{QUALITY_NAME}|qual|q"), at)
        if tag != at and matches(as_text(sample[at]), rf"(?i)^({_OPC_GOOD})$").any():
            opc = rf"(?i)^({_OPC_GOOD}|\d\d?|\D*)$"
            if matches(as_text(sample[at]), opc).all():
                found[tag] = at
    return found


def is_opc_good(cells: pa.Array) -> Flags:
    """For any part of a column that `find_quality_columns` has found."""
    text = as_text(cells)
    in_alarm = matches(text, rf"(?i){_ALARM}") & ~matches(text, rf"(?i){_BAD}")
    return matches(text, rf"(?i)^({_GOOD})?$") | in_alarm


def _stem(name: str, ending: str) -> str:
    return re.sub(rf"\W*({ending})\W*$", "", fold(name))
