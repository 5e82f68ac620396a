import pytest
from hypothesis import example, given, seed
from hypothesis import strategies as st

from harken.common.backoff import compute_backoff


def test_delay_is_multiplied_until_it_reaches_max_delay():
    delays = [compute_backoff(failure_count, 0.5, 2, 5) for failure_count in range(7)]
    assert delays == [0.5, 0.5, 1, 2, 4, 5, 5]


@seed(1)
@given(
    failure_count=st.integers(1, 40) | st.integers(1, 10**30),
    initial_delay=st.floats(0.001, 1000),
    factor=st.floats(1.1, 10) | st.integers(2, 10),
    max_delay=st.floats(0.001, 1e9),
)
@example(failure_count=1024, initial_delay=1000, factor=2, max_delay=60)
@example(failure_count=10**400, initial_delay=1, factor=2, max_delay=60)
def test_each_failure_multiplies_the_delay_within_bounds(failure_count, initial_delay, factor, max_delay):
    delay = compute_backoff(failure_count, initial_delay, factor, max_delay)
    next_delay = compute_backoff(failure_count + 1, initial_delay, factor, max_delay)
    assert min(initial_delay, max_delay) <= delay <= next_delay <= max_delay
    assert next_delay == pytest.approx(min(delay * factor, max_delay))
