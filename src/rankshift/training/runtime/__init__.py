"""The machine: devices, memory and what is installed."""
