"""The one place that decides what each column of a user's table is.

A column is the item, the truth, a predicted label, a score, or unused. `items` and `truth` find
the first two. `candidates` lists the ways of reading a prediction file, `scores` carries one out,
and `decision` chooses among them or refuses to.
"""
