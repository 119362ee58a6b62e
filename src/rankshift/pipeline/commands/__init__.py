"""What the commands on a study or a store do."""
