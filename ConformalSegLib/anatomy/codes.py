"""The clinical codes of an anatomy's structures and measurements, and what stands in where it has none."""

from pydicom.sr.coding import Code

from ConformalSegLib.anatomy.plain import Anatomy
from ConformalSegLib.anatomy.quantity import Quantity

OURS = "99CONFSEG"  # a private scheme, for what no standard one names
TISSUE = Code("85756007", "SCT", "Tissue")
VOLUME = Code("118565006", "SCT", "Volume")


def structure_codes(anatomy: Anatomy, name: str) -> tuple[Code, Code]:
    """Category and type. A structure that the anatomy does not know is plain tissue."""
    return anatomy.structure_codes().get(name.casefold(), (TISSUE, TISSUE))


def measurement_code(anatomy: Anatomy, quantity: Quantity) -> Code:
    standard = {"volume": VOLUME, **anatomy.measurement_codes()}
    code = None if quantity.is_indexed else standard.get(quantity.name, standard.get(quantity.kind))
    return code or Code(quantity.name, OURS, quantity.title)
