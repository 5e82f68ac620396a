"""Exponential backoff between retries."""


def compute_backoff(failure_count: int, initial_delay: float, factor: float, max_delay: float) -> float:
    """Return the delay that follows `failure_count` consecutive failures, in the unit of `initial_delay`.

    The first failure gives `initial_delay`, and each further one multiplies the delay by `factor`, up to `max_delay`.
    `initial_delay` must be positive and `factor` greater than 1. A `failure_count` below 1 counts as 1.
    """
    exponent = max(failure_count - 1, 0)
    try:
        multiplier: float = float(factor) ** exponent
    except OverflowError:
        return max_delay
    return min(initial_delay * multiplier, max_delay)
