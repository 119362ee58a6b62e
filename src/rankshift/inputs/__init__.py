"""The one way in: from users' files to items, groups, truth and predictions."""
