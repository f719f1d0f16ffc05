"""Types for code that is written once and run by both NumPy and JAX."""

from typing import Any, TypeAlias

Array: TypeAlias = Any
"""A NumPy or a JAX array."""

Namespace: TypeAlias = Any
"""`numpy` or `jax.numpy`, by convention called `xp`."""
