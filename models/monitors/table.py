"""The monitors by name. Each is imported when first used, so that settings load without NumPy."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from offnorm.models.monitors.protocol import Method

MONITORS = {
    "innovations": "offnorm.models.monitors.innovations.calibration:INNOVATIONS",
    "contrasts": "offnorm.models.monitors.contrasts.calibration:CONTRASTS",
    "mpnmf": "offnorm.models.monitors.mpnmf:MPNMF",
    "mdngnpe": "offnorm.models.monitors.mdngnpe:MDNGNPE",
    "pca": "offnorm.models.monitors.pca:PCA",
    "gnpe": "offnorm.models.monitors.mdngnpe:GNPE",
}


def method(name: str) -> "Method":
    found: Method = resolve_name(MONITORS[name])
    return found
