import numpy as np
import pandas as pd
from PIL import Image

from rankshift.files import file_hash
from rankshift.tools.audit.clusters import copy_clusters


def test_every_copy_of_an_image_is_in_its_cluster_and_no_other_image_is(tmp_path):
    chance, origins, files = np.random.default_rng(0), [], []
    for origin, copies in enumerate([6, 2, 1, 1, 1]):
        picture = Image.fromarray(chance.integers(0, 255, (24, 24), np.uint8)).resize((96, 96))
        for copy in range(copies):
            files.append(tmp_path / f"{origin}-{copy}.jpg")
            picture.rotate(90 * (copy // 2)).save(files[-1], quality=95 - 10 * (copy % 2))
            origins.append(origin)
    hashes = [*map(file_hash, files), file_hash(files[-1]), "a clip's"]
    clusters = copy_clusters(hashes, dict(zip(hashes, map(str, files), strict=False)), tmp_path)
    assert pd.factorize(clusters)[0].tolist() == [*origins, 4, 5]
