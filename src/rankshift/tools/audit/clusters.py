"""Which images of one set are copies of each other, so that a split can keep them together."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rankshift.stats.tallies import Ints
from rankshift.tools.audit import search
from rankshift.tools.audit.signatures import load_signatures


def copy_clusters(hashes: Sequence[str], images: Mapping[str, str], cache: Path) -> Ints:
    """A number from 0 for each of `hashes`, shared by identical files and near duplicates.

    `images` has the path of each hash that is an image's. Thumbnails are kept under `cache`.
    """
    distinct, of_item = np.unique(np.array(hashes, str), return_inverse=True)
    signatures = load_signatures(images, cache)
    clusters: Ints = np.arange(len(distinct))
    for view in (signatures.images, signatures.objects):
        known = np.flatnonzero([key in view.rows for key in distinct])
        details, seeking = view.details_of(distinct[known]), np.arange(len(known))
        # Each round finds an image's closest copy outside its cluster, until there is none.
        while len(seeking):
            own = clusters[known]
            found = search.closest(details, details.take(seeking), apart=(own, own[seeking]))
            pairs = zip(distinct[known[seeking]], distinct[known[found.rows]], strict=True)
            copied = found.copied & [signatures.for_pair(*pair) is view for pair in pairs]
            seeking = seeking[copied]
            clusters = joined(clusters, known[seeking], known[found.rows[copied]])
    return clusters[of_item]


def joined(clusters: Ints, first: Ints, second: Ints) -> Ints:
    """The `clusters` (items,), numbered anew, with those of each pair of items made one."""
    size = clusters.max(initial=-1) + 1
    links = coo_array((np.ones(len(first)), (clusters[first], clusters[second])), (size, size))
    return connected_components(links, directed=False)[1][clusters].astype(np.intp)
