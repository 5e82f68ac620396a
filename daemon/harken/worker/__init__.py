"""The process that executes runs. The resident starts it when there is work, and lets it exit when it is idle."""
