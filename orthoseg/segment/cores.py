"""How many of the processor's cores a model may use."""

import os


def allowed_cores() -> int:
    """As OMP_NUM_THREADS asks, or else those that the system gives this process."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
