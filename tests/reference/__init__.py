"""A slow, obvious evaluator of definitions in plain Python, and the inputs on which back ends are held to it.

It reads the same nodes as the engine and shares no other code with it.
"""

from reference.evaluation import evaluate

__all__ = ["evaluate"]
