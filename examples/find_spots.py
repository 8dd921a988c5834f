"""Finds and outlines the bright spots in a picture. It is plain scikit-image, and knows nothing of Kernelbay.

Run it as `python find_spots.py RESULTS.npz [PICTURE]`, or with `kernelbay run` in the place of `python`.
"""

import sys
import time

import numpy as np
from PIL import Image, ImageOps
from skimage import data
from skimage.color import rgb2gray
from skimage.filters import gaussian, median, threshold_triangle
from skimage.measure import label
from skimage.morphology import dilation, disk, opening, white_tophat
from skimage.util import img_as_ubyte


def load(path):
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
        if image.mode.startswith(("I", "F")):  # Pillow would clip these to 8 bits
            grey = np.nan_to_num(np.asarray(image, float)).clip(0)
            return np.dstack([img_as_ubyte(grey / (grey.max() or 1))] * 3)
        return np.asarray(image.convert("RGB"))


# The Hubble eXtreme Deep Field, by NASA; public domain.
picture = load(sys.argv[2]) if sys.argv[2:] else data.hubble_deep_field()
grey = img_as_ubyte(rgb2gray(picture))

start = time.perf_counter()
spots = white_tophat(median(grey, disk(3)), disk(15))
smooth = gaussian(spots, sigma=1)
mask = opening(smooth > threshold_triangle(smooth), disk(2))
labels = label(mask)
outlines = dilation(mask, disk(2)) & ~mask
seconds = time.perf_counter() - start

np.savez(sys.argv[1], picture=picture, spots=spots, labels=labels, outlines=outlines, seconds=seconds)
