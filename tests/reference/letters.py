"""A text model that counts letters. The tests that run every operation use it, so they need no download."""

from collections import Counter

import numpy as np

MODEL = "letters@sha256-0000000000000000"
SLOTS = 8


def counts(text: str) -> Counter[int]:
    return Counter(ord(letter) % SLOTS for letter in text)


def embed(text: str) -> np.ndarray:
    return np.array([counts(text)[slot] for slot in range(SLOTS)], np.float32)
