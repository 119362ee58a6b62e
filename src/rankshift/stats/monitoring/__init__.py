"""Telling when a stream of patients has changed, with a stated rate of false alarms."""
