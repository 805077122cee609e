"""Generated and real data, split for training and testing, and the shapes that fits are compared on."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
BLOCK = 100_000


@dataclass(frozen=True)
class Dataset:
    """Row-major float32 features, which every engine takes without a copy, or compressed sparse rows."""

    task: str  # "regression", "binary", "multiclass" or "poisson"
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    weight: np.ndarray | None = None
    weight_test: np.ndarray | None = None

    def __post_init__(self):
        # hessboost reads an array in place only if nothing can write to it.
        for array in (self.X, getattr(self.X, "base", None)):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @property
    def n_classes(self):
        return int(self.y.max()) + 1

    def test_loss(self, prediction):
        """Mean squared error, log loss or Poisson deviance of predicted means or probabilities."""
        from sklearn import metrics

        prediction = np.asarray(prediction, np.float64)
        if self.task == "regression":
            return metrics.mean_squared_error(self.y_test, prediction)
        if self.task == "poisson":
            return metrics.mean_poisson_deviance(self.y_test, prediction, sample_weight=self.weight_test)
        if prediction.ndim == 2:  # float32 probabilities do not quite sum to 1
            prediction = prediction / prediction.sum(axis=1, keepdims=True)
        return metrics.log_loss(self.y_test, prediction, labels=range(self.n_classes))


def _signal(latent, output):
    """Slopes, waves, steps and interactions of unit variance, fading over the first 60% of the features."""
    rng = np.random.default_rng([1, output])
    n_informative = max(3, min(60, latent.shape[1] * 3 // 5))
    total = np.zeros(len(latent))
    weights = rng.choice([-1, 1], n_informative) / np.sqrt(1 + np.arange(n_informative))
    for term, (feature, weight) in enumerate(zip(rng.permutation(n_informative), weights, strict=True)):
        x, y, z = (latent[:, column] for column in (feature, *rng.choice(n_informative, 2, replace=False)))
        match term % 5:
            case 0:
                total += weight * x
            case 1:
                total += weight * 1.4 * np.sin(2 * x)
            case 2:
                total += weight * x * y
            case 3:
                total += weight * 1.6 * (np.abs(x) - 0.8)
            case 4:
                total += weight * np.sign(x - 0.5) * np.where(y > 0, z, 1)
    return total / np.linalg.norm(weights)


def _block(task, n_rows, n_features, n_classes, rng):
    latent = rng.standard_normal((n_rows, max(3, n_features)), np.float32)
    latent[:, 1::2] = 0.8 * latent[:, 1::2] + 0.6 * latent[:, :-1:2]  # correlated in pairs
    if task == "multiclass":
        scores = np.column_stack([2 * _signal(latent, output) for output in range(n_classes)])
        y = np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)
    elif task == "binary":
        y = 2 * _signal(latent, 0) + rng.logistic(size=n_rows) > 0
    elif task == "poisson":
        y = rng.poisson(np.exp(0.5 * _signal(latent, 0)))
    else:
        y = _signal(latent, 0) + 0.5 * rng.standard_normal(n_rows)
    latent[:, 1::3] = np.exp(latent[:, 1::3])  # skewed, like prices
    latent[:, 2::6] = np.tanh(latent[:, 2::6])  # bounded, like shares
    return latent[:, :n_features], y


def generate(task, n_rows, n_features, n_classes=8, n_test=None, seed=0):
    """Continuous features, with a noisy target that is nonlinear in them and has interactions."""
    rng = np.random.default_rng(seed)
    n_all = n_rows + (n_test or min(max(n_rows // 4, 10_000), 250_000))
    X, y = np.empty((n_all, n_features), np.float32), np.empty(n_all, np.float32)
    for start in range(0, n_all, BLOCK):
        rows = slice(start, start + BLOCK)
        X[rows], y[rows] = _block(task, len(y[rows]), n_features, n_classes, rng)
    return Dataset(task, X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def split(task, X, y, weight=None):
    """Shuffle, and keep a fifth of the rows for testing."""
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 5])
    X, y = np.asarray(X, np.float32), np.asarray(y, np.float32)
    weights = () if weight is None else (np.asarray(weight, np.float32)[rows] for rows in (train, test))
    return Dataset(task, X[train], y[train], X[test], y[test], *weights)


def read_parquet(task, name, folder):
    """A set from the data folder, with categories as numeric codes: not every peer can split on a set."""
    import pandas as pd

    if folder is None:
        raise FileNotFoundError(f"{name}.parquet needs the data folder")
    frame = pd.read_parquet(Path(folder, f"{name}.parquet"))
    for column in frame.select_dtypes("category"):
        frame[column] = frame[column].cat.codes.where(frame[column].notna())
    target, exposure = frame.pop("target"), frame.pop("exposure") if "exposure" in frame else None
    # A rate weighted by its exposure has the likelihood of the count, and every engine takes weights.
    return split(task, frame, target if exposure is None else target / exposure, exposure)


def read_fashion_mnist():
    def read(name, header_size):
        content = gzip.decompress((FASHION_MNIST / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_size).astype(np.float32)

    def part(name):
        return read(f"{name}-images-idx3", 16).reshape(-1, 784), read(f"{name}-labels-idx1", 8)

    return Dataset("multiclass", *part("train"), *part("t10k"))


@dataclass(frozen=True)
class Shape:
    task: str
    size: tuple[int, int] | None = None  # rows and features, for generated data
    leaves: int = 31


SHAPES = {
    "tall_binary": Shape("binary", (1_000_000, 30)),
    "tall_regression": Shape("regression", (1_000_000, 30)),
    "very_tall": Shape("binary", (10_000_000, 30)),
    "deep": Shape("binary", (500_000, 50), leaves=255),
    "wide": Shape("binary", (50_000, 500)),
    "tiny": Shape("regression", (500, 20)),
    "small": Shape("binary", (5_000, 20)),
    "multiclass": Shape("multiclass", (100_000, 30)),
    "fashion_mnist": Shape("multiclass"),
    "covertype_binary": Shape("binary"),
    "house_16h": Shape("regression"),
    "fremtpl2": Shape("poisson"),
    "french_motor_claim": Shape("binary"),
}


def load(name, folder=None):
    """The data of one of `SHAPES`. Raises FileNotFoundError for a real set that is not at hand."""
    shape = SHAPES[name]
    if shape.size:
        return generate(shape.task, *shape.size)
    return read_fashion_mnist() if name == "fashion_mnist" else read_parquet(shape.task, name, folder)
