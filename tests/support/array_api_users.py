"""Calls of libraries that follow the array API standard, each made with NumPy's arrays and with Arrays.

SciPy reads SCIPY_ARRAY_API as it is imported, so this runs in a process of its own. A case gets a function
that turns a NumPy array into one of the kind being tried, and returns what is to be compared.
"""

import contextlib
import traceback
import warnings

import einops.array_api as einops
import numpy as np
import sklearn
import xarray
from scipy import cluster, fft, special, stats
from sklearn import decomposition, linear_model, metrics, preprocessing
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline

import kernelbay as kb

_rng = np.random.default_rng(0)
LABELS = _rng.integers(3, size=60)
TABLE = _rng.normal(size=(60, 5)) * [1, 2, 3, 4, 5] + LABELS[:, None] * [2, -1, 0, 1, 3]
TARGET = TABLE @ _rng.normal(size=5) + _rng.normal(size=60)
GUESSES = np.where(_rng.random(60) < 0.7, LABELS, 1)
GAPPY = np.where(_rng.random(TABLE.shape) < 0.1, np.nan, TABLE)
CUBE = _rng.normal(size=(4, 6, 8))

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def scalers(array):
    x, results = array(TABLE), []
    for scaler in preprocessing.StandardScaler(), preprocessing.MinMaxScaler(), preprocessing.MaxAbsScaler():
        scaled = scaler.fit_transform(x)
        results += [scaled, scaler.inverse_transform(scaled), scaler.fit(array(GAPPY)).scale_]
    return results, preprocessing.Normalizer().fit_transform(x), x


@case
def pca(array):
    x, results = array(TABLE), []
    for solver in ("full", "covariance_eigh", "randomized"):
        model = decomposition.PCA(3, svd_solver=solver, power_iteration_normalizer="QR", random_state=0)
        results += [model.fit_transform(x), model.components_, model.explained_variance_ratio_]
        results += [model.get_precision(), model.score_samples(x)]
    return results, x


@case
def ridge(array):
    x, y = array(TABLE), array(TARGET)
    model = linear_model.Ridge(solver="svd").fit(x, y)
    return model.coef_, model.predict(x), model.score(x, y), x, y


@case
def logistic_regression(array):
    x, results = array(TABLE), []
    for labels in (LABELS, LABELS % 2):
        model = linear_model.LogisticRegression(C=0.1, tol=1e-10, max_iter=1000).fit(x, array(labels))
        results += [model.coef_, model.predict_proba(x), model.predict(x)]
    return results


@case
def discriminant_analysis(array):
    x = array(TABLE)
    model = LinearDiscriminantAnalysis().fit(x, array(LABELS))
    return model.coef_, model.means_, model.predict(x), model.predict_proba(x)


@case
def scores(array):
    labels, guesses, y, x = map(array, (LABELS, GUESSES, TARGET, TABLE))
    return [
        metrics.accuracy_score(labels, guesses),
        metrics.f1_score(labels, guesses, average=None),
        metrics.confusion_matrix(labels, guesses),
        metrics.roc_curve(labels == 1, y, drop_intermediate=False),
        metrics.r2_score(y, x[:, 0]),
        metrics.mean_squared_error(x, x[::-1], multioutput="raw_values"),
        metrics.pairwise.euclidean_distances(x[:20], x[20:]),
    ]


@case
def model_selection(array):
    x, y = array(TABLE), array(TARGET)
    pipeline = make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge(solver="svd"))
    return train_test_split(x, y, random_state=0), cross_val_score(pipeline, x, y, cv=3).tolist()


@case
def scipy_stats(array):
    x, y = array(TABLE), array(TARGET)
    return [
        stats.zscore(x),
        stats.describe(x)[1:],
        tuple(stats.ttest_ind(x[:30], x[30:])),
        tuple(stats.pearsonr(x[:, 0], y)),
        stats.rankdata(y),
        tuple(stats.mode(array(LABELS * 1.0))),
        stats.entropy(abs(x)),
    ]


@case
def scipy_special(array):
    x = array(TABLE)
    return special.logsumexp(x, axis=1), special.softmax(x, axis=1), special.erf(x), special.xlogy(x, abs(x))


@case
def scipy_fft(array):
    x = array(CUBE)
    return fft.rfft(x), fft.irfft(fft.rfft(x)), fft.fftshift(fft.fftn(x)), fft.dct(x)


@case
def scipy_cluster(array):
    x = cluster.vq.whiten(array(TABLE))
    centres, labels = cluster.vq.kmeans2(x, x[:3], minit="matrix")
    return centres, labels, cluster.vq.vq(x, centres), cluster.hierarchy.linkage(x, "ward"), x


@case
def labelled_arrays(array):
    cube = xarray.DataArray(
        array(np.where(CUBE > 1.5, np.nan, CUBE)),
        {"time": np.arange(4), "y": np.arange(6)},
        ("time", "y", "x"),
    )
    results = [
        cube - cube.mean("time"),
        cube.std("x"),
        cube.shift(x=2),
        cube.groupby(cube.y % 2).mean(),
        cube.where(cube > 0).sum("y"),
        cube.sel(time=[3, 1]).isel(x=slice(2, None)).transpose("x", ...),
        xarray.concat([cube, cube * 2], "run").max("run"),
        cube.stack(place=("time", "y")).cumsum("x"),
    ]
    return [result.data for result in results]


@case
def einops_patterns(array):
    x = array(CUBE)
    packed, shapes = einops.pack([x, x[:, 0]], "a * c")
    return [
        einops.rearrange(x, "a (b k) c -> (k a) c b", k=2),
        einops.reduce(x, "a b (c k) -> b c", "mean", k=4),
        einops.repeat(x, "a b c -> a (b k) c", k=3),
        packed,
        einops.unpack(packed, shapes, "a * c"),
    ]


def assert_same(got, want, device):
    if isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair, device)
        return
    if type(want) is not float:
        assert isinstance(got, kb.Array), type(got)
        assert (got.device, got.dtype, got.shape) == (device, want.dtype, want.shape)
    # An optimiser's answer is only as exact as its stopping rule.
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-6, atol=1e-6)


def failures(spec, names=None):
    """Return each case's traceback on a device, or None where it gave NumPy's answers and left them there."""
    device, found = kb.device(spec), {}
    for name in names or CASES:
        want = CASES[name](np.array)
        try:
            # SciPy makes some arrays without a `device`, so the default has to be the right one.
            default = kb.use(device) if name.startswith("scipy") else contextlib.nullcontext()
            with (
                sklearn.config_context(array_api_dispatch=True),
                default,
                warnings.catch_warnings(action="error"),
            ):
                got = CASES[name](lambda values: kb.asarray(values, device=device))
            found[name] = assert_same(got, want, device)
        except Exception:
            found[name] = traceback.format_exc()
    return found
