"""What dataframes, strings, categories and sparse matrices cost, in the plain setting."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse
from sklearn.metrics import log_loss

from benchmarks import datasets, fit, harness, results
from benchmarks.engines import ENGINES, PRODUCT, Setting
from benchmarks.harness import best_time, format_seconds, print_table
from fastgbdt import GBDTClassifier
from fastgbdt.data.inference import read_training

CATEGORICAL_SETS = ("adult", "amazon_access", "french_motor_claim")
SPARSE_ENGINES = (PRODUCT, "lightgbm", "xgboost", "hessboost")
LIBRARIES = {"pandas": pa.Table.to_pandas, "polars": pl.from_arrow, "pyarrow": lambda table: table}
STRING_FORMS = LIBRARIES | {"pandas, objects": lambda table: table.to_pandas().astype(object)}


def plain_classifier(threads):
    plain = {"learning_rate": 0.1, "max_iter": 100, "max_leaf_nodes": 31, "min_samples_leaf": 20}
    plain |= {"l2_regularization": 0.0, "max_features": 1.0, "subsample": 1.0, "early_stopping": False}
    return GBDTClassifier(**plain, n_jobs=threads)


def numeric(options):
    """A numeric dataframe beside the same numbers as an array."""
    data = datasets.generate("binary", options.rows, 30)
    table = pa.table({f"x{position}": column for position, column in enumerate(data.X.T)})
    forms = {"array": data.X} | {name: convert(table) for name, convert in LIBRARIES.items()}
    times = {}
    for name, X in forms.items():
        classifier = plain_classifier(options.threads)
        calls = [partial(classifier.fit, X, data.y)]
        calls += [partial(classifier.predict_proba, rows) for rows in (X, X[:10_000], X[:100], X[:1])]
        times[name] = np.array([best_time(call, options.repeats) for call in calls])
    describe = "{} ({:.2f}x)".format
    rows = [
        [name, *map(describe, map(format_seconds, seconds), seconds / times["array"], strict=True)]
        for name, seconds in times.items()
    ]
    print_table([f"{options.rows:,} x 30", "Fit", "Predict", "10,000 rows", "100 rows", "One row"], rows)


def string_table(n_rows):
    random = np.random.default_rng(0)
    sizes = (2, 5, 10, 20, 50, 100, 200, 1000, 5000, 20_000)
    codes = [random.integers(0, size, n_rows) for size in sizes]
    score = sum(random.normal(size=size)[column] for size, column in zip(sizes, codes, strict=True))
    y = score + random.logistic(size=n_rows) > 0
    words = pa.array([f"category {number}" for number in range(max(sizes))])
    table = pa.table(
        {f"{size} values": words.take(column) for size, column in zip(sizes, codes, strict=True)}
    )
    return table, y


def strings(options):
    """Reading and encoding ten columns of text, as a share of the fit that includes it."""
    table, y = string_table(options.rows)
    rows = []
    for name, convert in STRING_FORMS.items():
        X = convert(table)
        encode = best_time(partial(read_training, X, n_threads=options.threads), options.repeats)
        whole = best_time(partial(plain_classifier(options.threads).fit, X, y), options.repeats)
        rows.append([name, format_seconds(encode), format_seconds(whole), f"{encode / whole:.0%}"])
    print_table([f"{options.rows:,} x 10 strings", "Encode", "Fit", "Share"], rows)


def categories(options):
    """Real sets beside LightGBM with its native categories: the mean of twenty splits."""
    import lightgbm

    peer = lightgbm.LGBMClassifier(n_jobs=options.threads, verbose=-1)
    rows = []
    for name in CATEGORICAL_SETS if options.data else ():
        frame = pd.read_parquet(options.data / f"{name}.parquet")
        results = [
            [_fit_split(model, frame, seed) for model in (plain_classifier(options.threads), peer)]
            for seed in range(20)
        ]
        (seconds, loss), (peer_seconds, peer_loss) = np.mean(results, axis=0)
        times = [format_seconds(seconds), format_seconds(peer_seconds), f"{peer_seconds / seconds:.1f}x"]
        rows.append([name, *times, f"{loss:.4f}", f"{peer_loss:.4f}"])
    print_table(["Set", "Fit", "LightGBM", "Speed", "Test loss", "LightGBM"], rows)


def _fit_split(model, frame, seed):
    X = frame.sample(frac=1, random_state=seed)
    y, cut = X.pop("target").to_numpy(), len(X) * 3 // 4
    _, seconds = harness.timed(lambda: model.fit(X[:cut], y[:cut]))
    return seconds, log_loss(y[cut:], model.predict_proba(X[cut:]))


def sparse_matrices(options):
    """Each engine that takes a sparse matrix: one fit, in a process of its own."""
    for name in [*(["review_polarity"] if options.data else []), "generated"]:
        is_generated = name == "generated"
        parts = (
            generate_sparse(options.rows // 2) if is_generated else read_sparse(options.data / f"{name}.npz")
        )
        data = sparse_set(*parts)
        setting = Setting(options.threads, options.sparse_rounds if is_generated else Setting.rounds)
        print(f"{name}: {data.X.shape[0]:,} x {data.X.shape[1]:,}, {data.X.nnz:,} entries.")
        print(f"{setting.rounds} rounds.\n", flush=True)
        results.print_shape(
            fit.compare(data, options.sparse_engines, setting, fit.Effort(options.time_limit))
        )


def generate_sparse(n_rows):
    """A matrix and labels, of which ``n_rows`` remain for training."""
    random = np.random.default_rng(0)
    X = sparse.random_array((n_rows * 5 // 4, 50_000), density=0.001, dtype="f4", rng=random)
    effects = 10 * random.normal(size=50_000) * (random.random(50_000) < 0.02)
    return X, X @ effects + random.logistic(size=X.shape[0]) > 0


def read_sparse(path):
    with np.load(path) as file:
        return sparse.load_npz(path), file["target"]


def sparse_set(X, y):
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) // 5])
    X, y = sparse.csr_matrix(X, dtype=np.float32), y.astype(np.float32)
    return datasets.Dataset("binary", X[train], y[train], X[test], y[test])


TOPICS = {"numeric": numeric, "strings": strings, "categories": categories, "sparse": sparse_matrices}


def main():
    parser = harness.argument_parser(__doc__)
    parser.add_argument("--topics", nargs="+", choices=TOPICS, default=list(TOPICS))
    parser.add_argument("--rows", type=int, default=1_000_000, help="generated rows; half as many if sparse")
    parser.add_argument("--sparse-rounds", type=int, default=Setting.rounds, help="on the generated set")
    parser.add_argument("--sparse-engines", nargs="+", choices=ENGINES, default=SPARSE_ENGINES)
    parser.add_argument("--time-limit", type=float, default=60, help="seconds for a peer's sparse fit")
    options = parser.parse_args()
    harness.print_setup(options.threads, (*harness.PACKAGES, *LIBRARIES))
    for topic in options.topics:
        TOPICS[topic](options)


if __name__ == "__main__":
    main()
