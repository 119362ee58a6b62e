"""Who was in a study: the flow of groups and items, and what those that remain are like."""
