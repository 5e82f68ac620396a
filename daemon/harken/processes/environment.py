"""Select the environment variables that a child process inherits."""

import os
import re

SECRET_VARIABLE_PATTERN = re.compile("^HARKEN_SECRET_|_(API_KEY|TOKEN|SECRET|SECRET_ACCESS_KEY|PASSWORD)$")


def get_environment_without_secrets() -> dict[str, str]:
    """Return the environment of this process without the variables whose names match SECRET_VARIABLE_PATTERN."""
    return {name: value for name, value in os.environ.items() if not SECRET_VARIABLE_PATTERN.search(name)}


def filter_environment(name_pattern: str) -> dict[str, str]:
    """Return the variables of this process whose whole name matches the regular expression `name_pattern`."""
    return {name: value for name, value in os.environ.items() if re.fullmatch(name_pattern, name)}
