"""Users' tables, images and clips, and the hashes of their files."""
