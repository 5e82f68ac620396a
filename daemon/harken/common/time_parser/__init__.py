"""The one grammar of durations, times and schedules.

`parser` reads times in words and is slow to import. `literals` and `cron` read the fixed forms that settings use,
and are light enough for start-up, so this file must import nothing.
"""
