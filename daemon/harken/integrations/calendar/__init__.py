"""Calendars: the iCalendar format, and the places where events are kept."""

UNTRUSTED_SOURCE = "a calendar"  # It is outside text, since anyone can send an invitation or share a calendar.
