"""Segments the nuclei in a stained section with scikit-image, and measures them."""

import sys
import time

import numpy as np
from scipy import ndimage
from skimage import data
from skimage.color import rgb2hed
from skimage.feature import peak_local_max
from skimage.filters import gaussian, median, threshold_otsu
from skimage.measure import regionprops_table
from skimage.morphology import disk, opening, white_tophat
from skimage.segmentation import watershed

stain = rgb2hed(data.immunohistochemistry())[..., 0]
slide = np.pad((stain / stain.max() * 4095).astype(np.uint16), [(0, 900), (0, 1000)], "symmetric")

start = time.perf_counter()
nuclei = gaussian(white_tophat(median(slide, disk(2)), disk(12)), sigma=1.5)
mask = ndimage.binary_fill_holes(opening(nuclei > threshold_otsu(nuclei), disk(2)))
distance = ndimage.distance_transform_edt(mask)
seeds = np.zeros(mask.shape, bool)
seeds[tuple(peak_local_max(distance, min_distance=6, threshold_abs=3).T)] = True
labels = watershed(-distance, ndimage.label(seeds)[0], mask=mask)
table = regionprops_table(labels, slide, ["area", "intensity_mean"])
seconds = time.perf_counter() - start

np.savez(sys.argv[1], seconds=seconds, labels=labels, **table)
