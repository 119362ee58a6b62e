"""Whole videos in the report: events found, false alarms, stages and timelines."""
