"""The JSON of RPC results and events, as TypedDicts. Their keys are public, and `--json` prints them.

Times are Unix timestamps. Creating these classes takes milliseconds, so the CLI imports them under TYPE_CHECKING.
"""
