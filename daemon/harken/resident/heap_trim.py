"""Return free heap memory to the operating system after a burst of work."""

import ctypes
import gc
import resource

PAGE_FAULT_THRESHOLD = 200
_M_ARENA_MAX = -8


class HeapTrimmer:
    """Trim the glibc heap. Create it before any thread starts, because it sets M_ARENA_MAX."""

    def __init__(self) -> None:
        self._page_fault_count = 0
        libc = ctypes.CDLL(None)
        self._malloc_trim = getattr(libc, "malloc_trim", None)  # Only glibc has it.
        if self._malloc_trim:
            libc.mallopt(_M_ARENA_MAX, 1)  # malloc_trim does not shrink the top of a per-thread arena.

    def trim_heap(self) -> None:
        """Run gc and malloc_trim if PAGE_FAULT_THRESHOLD minor page faults occurred since the last trim.

        Otherwise it costs one system call.
        """
        page_fault_count = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        if page_fault_count - self._page_fault_count >= PAGE_FAULT_THRESHOLD:
            self._page_fault_count = page_fault_count
            gc.collect()
            if self._malloc_trim:
                self._malloc_trim(0)
