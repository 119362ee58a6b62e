"""Networks by name: installed ones, those of a hub, and models over clips."""
