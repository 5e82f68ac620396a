"""Take and format measurements."""

import statistics
import time


def time_call(function, *args, **kwargs):
    """Call `function` with `args` and `kwargs`, and return the elapsed seconds."""
    started_at = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - started_at


def compute_percentile(values, fraction):
    """Return the item of `values` at the quantile `fraction`, such as 0.95, without interpolation."""
    index = min(len(values) - 1, int(fraction * len(values)))
    return sorted(values)[index]


def format_distribution(values, scale=1):
    """Return `median (minimum to maximum)` of `values`, multiplied by `scale`.

    Return only the median if there is one value, or if the maximum needs more than three digits.
    """
    median = scale * statistics.median(values)
    minimum_text = f"{scale * min(values):,.3g}"
    maximum_text = f"{scale * max(values):,.3g}"
    if "e+" in maximum_text:
        return f"{median:,.0f}"
    if len(values) == 1:
        return f"{median:,.3g}"
    return f"{median:,.3g} ({minimum_text} to {maximum_text})"
