"""What kind of image a header describes: its sequence, its echo, and what was done to it."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from ConformalSegLib.io.dicom.headers import Header

PHILIPS, GE = "Philips Imaging DD 001", "GEMS_PARM_01"
MAGNITUDE = "magnitude"
COMPLEX_PARTS = ("phase", "real", "imaginary")  # GE numbers them from 1
COMPONENTS = {
    "phase": {"P", "PHASE", "PHASE MAP", "VELOCITY MAP", "VELOCITY"},
    "real": {"R", "REAL"},
    "imaginary": {"I", "IMAGINARY"},
    "water": {"W", "WATER"},
    "fat": {"F", "FAT"},
    "in phase": {"IP", "IN_PHASE"},
    "opposed phase": {"OP", "OPP_PHASE", "OUT_OF_PHASE"},
}
# The scanner adjusts both a little for each breath-hold, to the field of view and to its limit on heating.
SAME_ECHO_MS, SAME_ECHO_SHARE = 0.5, 0.1
SAME_FLIP_RATIO = 1.6

NAMED_CONTRASTS = {
    "parameter map": r"(sh)?molli|sasha|(myo)?map(s|ping)?",
    "inversion recovery": r"psir|lge|(ps)?mde|stir|tirm|ti scout|look ?locker|(late|delayed) (gad|enh)[a-z]*",
    "perfusion": r"perf(usion)?|first pass",
    "black blood": r"(black|dark) ?blood",
    "phase contrast": r"q?flow|venc",
}
NAMED_TAGGING = r"tag(s|ged|ging)?|c?spamm|dense"
NAMED_CINE = r"[a-z]*cine[a-z]*|fiesta|s?b ?[tf]fe|retro|pre|post|before|after"  # as in "SA post perfusion"
NAMED_SCOUT = r"[a-z]*(scout|locali[sz]|survey|locator)[a-z]*"


@dataclass(frozen=True)
class Technique:
    modality: str
    contrast: str | None  # of a sequence that is plainly no cine
    component: str
    echo: int
    is_scout: bool
    is_stated: bool  # whether attributes give the contrast or mark a scout, and not just the series' name
    is_derived: bool
    is_uncorrected: bool  # for distortion. Siemens can store such a twin of each series.
    echo_ms: float | None
    flip_degrees: float | None

    @property
    def weighting(self) -> tuple[object, ...]:
        """What decides how an image looks, whatever was done to it afterwards."""
        return self.modality, self.contrast, self.component, self.echo, self.is_scout

    def differs_only_by_name(self, other: Technique) -> bool:
        same = (self.modality, self.component, self.echo) == (other.modality, other.component, other.echo)
        return same and self.weighting != other.weighting and not (self.is_stated or other.is_stated)

    def matches(self, other: Technique) -> bool:
        """Whether images of the two can be slices of one stack."""
        if (self.is_derived, self.is_uncorrected) != (other.is_derived, other.is_uncorrected):
            return False
        return self.weighting == other.weighting and self._has_echo_of(other) and self._has_flip_of(other)

    def _has_echo_of(self, other: Technique) -> bool:
        if not (self.echo_ms and other.echo_ms):
            return True
        return abs(self.echo_ms - other.echo_ms) <= max(SAME_ECHO_MS, SAME_ECHO_SHARE * self.echo_ms)

    def _has_flip_of(self, other: Technique) -> bool:
        if not (self.flip_degrees and other.flip_degrees):
            return True
        return 1 / SAME_FLIP_RATIO <= self.flip_degrees / other.flip_degrees <= SAME_FLIP_RATIO


def technique_of(header: Header) -> Technique:
    image_type, name = header.words("FrameType", "ImageType"), header.text("SeriesDescription")
    contrast = _contrast(header, set(image_type))
    return Technique(
        modality=header.text("Modality"),
        contrast=contrast or _named_contrast(name),
        component=_component(header, {*image_type[2:], header.text("ComplexImageComponent")}),
        echo=header.count("EchoNumbers") or 1,
        is_scout="LOCALIZER" in image_type or says(name or header.text("ProtocolName"), NAMED_SCOUT),
        is_stated=bool(contrast) or "LOCALIZER" in image_type,
        is_derived="DERIVED" in image_type or "SECONDARY" in image_type,
        is_uncorrected="ND" in image_type and not {"DIS2D", "DIS3D"} & set(image_type),
        echo_ms=header.number("EffectiveEchoTime", "EchoTime"),
        flip_degrees=header.number("FlipAngle"),
    )


@lru_cache(maxsize=1024)
def says(name: str, pattern: str) -> bool:
    """Whether a series' name holds these words, whatever parts them."""
    return bool(re.search(rf"\b({pattern})\b", re.sub(r"[\W\d_]+", " ", name.lower())))


def _component(header: Header, words: set[str]) -> str:
    if (part := header.private(GE, 0x0043, 0x2F, "SS")) in (1, 2, 3):
        return COMPLEX_PARTS[part - 1]
    return next((name for name, signs in COMPONENTS.items() if words & signs), MAGNITUDE)


def _contrast(header: Header, image_type: set[str]) -> str | None:
    """By the attributes of classic and enhanced images, and by Philips's prepulse."""
    sequence, options = header.words("ScanningSequence"), header.words("ScanOptions")
    purpose = {*image_type, header.text("AcquisitionContrast")}
    prepulse = header.private(PHILIPS, 0x2001, 0x1C, "CS")

    def has(keyword: str) -> bool:
        return header.text(keyword) == "YES"

    if any(word.endswith("MAP") and word[:2] in ("T1", "T2", "R1", "R2", "EC") for word in image_type):
        return "parameter map"
    if "TAGGING" in purpose or header.text("Tagging") in ("GRID", "LINE") or header.number("TagSpacingFirstDimension"):
        return "tagging"
    if "PERFUSION" in purpose or has("SaturationRecovery") or "SR" in options or prepulse == "SAT":
        return "perfusion"
    if has("BloodSignalNulling") or "DB" in options or prepulse == "BBI":
        return "black blood"
    if "IR" in sequence or "IR" in options or has("InversionRecovery") or prepulse == "INV":
        return "inversion recovery"
    if (header.number("InversionTime", "InversionTimes") or 0) > 0:  # Siemens states a saturation's delay here too
        return "inversion or saturation recovery"
    if has("PhaseContrast") or purpose & {"FLOW_ENCODED", "M_PCA"} or "VASCPC_GEMS" in options:
        return "phase contrast"
    if "DIFFUSION" in purpose or header.number("DiffusionBValue"):
        return "diffusion"
    if "SE" in sequence or header.text("EchoPulseSequence") == "SPIN":
        return "spin echo"
    return "echo planar" if "EP" in sequence or has("EchoPlanarPulseSequence") else None


def _named_contrast(name: str) -> str | None:
    """Classic images have no attribute for tagging or maps, and anonymisers remove the private ones."""
    if says(name, NAMED_TAGGING):
        return "tagging"
    if says(name, NAMED_CINE):
        return None
    return next((contrast for contrast, pattern in NAMED_CONTRASTS.items() if says(name, pattern)), None)
