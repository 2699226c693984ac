"""Clinical codes, as (scheme, value, meaning)."""

Code = tuple[str, str, str]

OURS = "99CONFSEG"  # a private scheme, for what no standard one names

_TISSUE = ("SCT", "85756007", "Tissue")
_ANATOMY = ("SCT", "123037004", "Anatomical Structure")
_STRUCTURES = {
    "lv": (_ANATOMY, ("SCT", "87878005", "Left ventricle")),
    "rv": (_ANATOMY, ("SCT", "53085002", "Right ventricle")),
    "myo": (_ANATOMY, ("SCT", "49848007", "Myocardium of left ventricle")),
    "amniotic_fluid": (("SCT", "91720002", "Body Substance"), ("SCT", "77012006", "Amniotic fluid")),
}
_MEASUREMENTS = {
    "volume": ("SCT", "118565006", "Volume"),
    "SV": ("SCT", "90096001", "Stroke Volume"),
    "LV_EDV": ("LN", "8821-1", "Left Ventricular ED Volume"),
    "LV_ESV": ("LN", "8823-7", "Left Ventricular ES Volume"),
    "LV_EF": ("LN", "8811-2", "Left Ventricular Ejection Fraction"),
    "LV_mass": ("LN", "18087-7", "Left Ventricle Mass"),
    "RV_EDV": ("LN", "8822-9", "Right Ventricular ED Volume"),
    "RV_ESV": ("LN", "8824-5", "Right Ventricular ES Volume"),
    "RV_EF": ("LN", "8818-7", "Right Ventricular Ejection Fraction"),
}


def structure_codes(name: str) -> tuple[Code, Code]:
    """Category and type. A structure of any other name is plain tissue."""
    return _STRUCTURES.get(name.casefold(), (_TISSUE, _TISSUE))


def measurement_code(name: str) -> Code:
    return _MEASUREMENTS.get(name) or _MEASUREMENTS.get(name.rpartition("_")[2]) or (OURS, name, name.replace("_", " "))
