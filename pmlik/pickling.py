"""Pickling objects that hold closures or compiled code."""

from functools import cached_property
from typing import Any

import cloudpickle


class CachesStayBehind:
    """Pickles without its cached properties, which may be compiled code and are found again when needed."""

    def __getstate__(self) -> dict[str, Any]:
        kind = type(self)
        return {k: v for k, v in vars(self).items() if not isinstance(getattr(kind, k, None), cached_property)}


class ByValue:
    """Arrives as the object that it holds, even if that has lambdas in it, which plain pickle refuses."""

    def __init__(self, held: Any) -> None:
        self._held = held

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (cloudpickle.dumps(self._held),)
