"""The parts of the ranking report. Each function turns a view into blocks."""
