"""Memory that a call takes outside its own process: in children, and on devices.

No library is imported here. One that the project has not loaded holds nothing.
"""

import sys
from contextlib import suppress


def _most_resident() -> tuple[int, int]:
    """The bytes of this process, and of its largest child that has ended."""
    if sys.platform == "win32":
        return 0, 0
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    own, child = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return own.ru_maxrss * unit, child.ru_maxrss * unit


class ChildrensPeak:
    """The system's own count, which misses no peak, however short. Made before they start.

    A child begins with its parent's count, so only one that is larger shows.
    """

    def __init__(self) -> None:
        self._earlier = _most_resident()[1]

    def whole(self) -> int:
        own, child = _most_resident()
        return child if child > max(own, self._earlier) else 0

    def beyond_the_parent(self) -> int:
        return max(self.whole() - _most_resident()[0], 0)


class DevicesPeak:
    """By the count of each library that has a GPU's memory. Made before the call."""

    def __init__(self) -> None:
        for name in ("torch.cuda", "torch.xpu"):
            if (kind := sys.modules.get(name)) and kind.is_initialized():
                for device in filter(kind.memory_reserved, range(kind.device_count())):
                    kind.reset_peak_memory_stats(device)
        if cupy := sys.modules.get("cupy"):
            with suppress(cupy.cuda.runtime.CUDARuntimeError):  # There is no device.
                cupy.get_default_memory_pool().free_all_blocks()
        self._before = _on_devices(at_most=False)

    def grown(self) -> int:
        return max(_on_devices(at_most=True) - self._before, 0)


def _on_devices(at_most: bool) -> int:
    """The pools of CuPy and of Apple's GPU keep what was freed, so their size is their peak."""
    size: int = 0
    for name in ("torch.cuda", "torch.xpu"):
        if (kind := sys.modules.get(name)) and kind.is_initialized():
            count = kind.max_memory_allocated if at_most else kind.memory_allocated
            size += sum(map(count, filter(kind.memory_reserved, range(kind.device_count()))))
    if (mps := sys.modules.get("torch.mps")) and sys.modules["torch.backends.mps"].is_available():
        size += mps.driver_allocated_memory()
    if cupy := sys.modules.get("cupy"):
        with suppress(cupy.cuda.runtime.CUDARuntimeError):
            size += cupy.get_default_memory_pool().total_bytes()
    if (bridge := sys.modules.get("jax._src.xla_bridge")) and bridge.backends_are_initialized():
        # Its peak cannot be reset, and so may be that of a fixture. A CPU has no such figures.
        key = "peak_bytes_in_use" if at_most else "bytes_in_use"
        size += sum(
            (d.memory_stats() or {}).get(key, 0) for d in sys.modules["jax"].local_devices()
        )
    return size
