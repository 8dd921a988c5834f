"""An ordinary scikit-learn pipeline, with its data on one device throughout.

    python examples/digits.py [SPEC]

It learns to read the handwritten digits that come with scikit-learn (by E. Alpaydin, from the UCI Machine
Learning Repository). The same code then runs on NumPy's arrays. Needs scikit-learn.
"""

import argparse
import os

os.environ["SCIPY_ARRAY_API"] = "1"  # before SciPy is imported, which scikit-learn does

import numpy as np
import sklearn
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kernelbay as kb
import kernelbay_array_api as xp


def classify(images, digits):
    """Train on three quarters of the images. Return the predictions for the rest, and their accuracy."""
    train, test, train_digits, test_digits = train_test_split(images, digits, random_state=0)
    model = make_pipeline(StandardScaler(), PCA(40), LinearDiscriminantAnalysis())
    predicted = model.fit(train, train_digits).predict(test)
    return predicted, accuracy_score(test_digits, predicted)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("spec", nargs="?", default="auto", help="the device, such as cpu or opencl")
    try:
        device = kb.device(parser.parse_args(argv).spec)
    except kb.DeviceNotFoundError as error:
        parser.error(str(error))

    images, digits = load_digits(return_X_y=True)
    with sklearn.config_context(array_api_dispatch=True), kb.use(device):
        predicted, accuracy = classify(xp.asarray(images), xp.asarray(digits))
    np.testing.assert_array_equal(np.asarray(predicted), classify(images, digits)[0])
    print(f"{accuracy:.1%} of {len(predicted)} digits read rightly on {predicted.device.id}, as with NumPy")


if __name__ == "__main__":
    main()
