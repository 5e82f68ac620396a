"""The dashboard's panes, one in each module."""
