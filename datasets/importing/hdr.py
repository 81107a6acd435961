"""Maps HDR pictures to ordinary colours. PyAV 17, the last for Python 3.10, only relabels them."""

import numpy as np

PQ, HLG = 16, 18  # as FFmpeg numbers the two curves of BT.2100
_WHITE = 203  # nits, at which HDR shows an ordinary picture's white
_KNEE = 0.75  # of white; what is brighter is squeezed into the rest
_BT2020_TO_709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def to_ordinary(pixels_HW3: np.ndarray, curve: int) -> np.ndarray:
    light = (_nits(curve)[pixels_HW3] / _WHITE @ _BT2020_TO_709.T).clip(0)
    squeezed = (1 - _KNEE) * np.tanh((light - _KNEE).clip(0) / (1 - _KNEE))
    return (255 * (light.clip(max=_KNEE) + squeezed) ** (1 / 2.2)).round().astype(np.uint8)


def _nits(curve: int) -> np.ndarray:
    """The brightness of each of the 256 levels; for HLG, on a screen of 1,000 nits."""
    signal = np.linspace(0, 1, 256, dtype=np.float32)
    if curve == PQ:
        root = signal ** (1 / 78.84375)
        return 10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** 6.277395
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return 1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2
