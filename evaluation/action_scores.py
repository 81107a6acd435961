"""How well actions found without labels match the true keys, and the baseline to beat."""

import itertools

import cv2
import numpy as np

FLOW_CLUSTERS = 8


def agreement(codes: np.ndarray, keys: np.ndarray) -> dict[str, float]:
    """Normalised mutual information, and the accuracy if each code stood for its best key."""
    joint = np.zeros((codes.max() + 1, keys.max() + 1))
    np.add.at(joint, (codes, keys), 1 / len(codes))
    apart = entropy(joint.sum(axis=0)) + entropy(joint.sum(axis=1))
    shared = max(0.0, apart - entropy(joint))
    return {
        "nmi": 2 * shared / apart if apart > 1e-9 else 0,
        "accuracy": float(joint.max(axis=1).sum()),
    }


def flow_features(frames: np.ndarray) -> np.ndarray:
    """Dense optical flow between neighbouring frames, averaged over a 4×4 grid."""
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    greys = (cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (64, 64)) for frame in frames)
    fields = (flow.calc(a, b, None) for a, b in itertools.pairwise(greys))  # type: ignore[call-overload]
    return np.array([cv2.resize(f, (4, 4), interpolation=cv2.INTER_AREA).ravel() for f in fields])


def flow_clusters(features: np.ndarray) -> np.ndarray:
    cv2.setRNGSeed(0)
    until = cv2.TERM_CRITERIA_MAX_ITER, 50, 0
    count = min(FLOW_CLUSTERS, len(features))
    return cv2.kmeans(features, count, None, until, 3, cv2.KMEANS_PP_CENTERS)[1].ravel()  # type: ignore[call-overload]


def entropy(shares: np.ndarray) -> float:
    return float(-(shares * np.log(shares.clip(1e-12))).sum())
