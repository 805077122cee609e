"""Time prediction from raw values beside the peers, each with the model that it trained on the same rows.

oneDAL (package scikit-learn-intelex) and lleaves run LightGBM's model, and join in if they are installed.
"""

import itertools
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.datasets import generate
from benchmarks.engines import ENGINES, PRODUCT, Setting
from benchmarks.harness import argument_parser, best_time, format_seconds, print_setup, print_table

PEERS = ("scikit-learn", "lightgbm", "xgboost", "hessboost", "bonsai")
N_FEATURES, N_CLASSES = 28, 10
# The task, the rounds, the leaves, and the rows of the largest batch.
MODELS = {
    "small": ("binary", 100, 31, 250_000),
    "regression": ("regression", 100, 31, 250_000),
    "classes": ("multiclass", 100, 31, 50_000),
    "large": ("regression", 1000, 255, 25_000),
}


def one_dal(booster, data, setting):
    import daal4py

    daal4py.daalinit(setting.threads)
    model = daal4py.mb.convert_model(booster)
    return model.predict if data.task == "regression" else model.predict_proba


def lleaves(booster, data, setting):
    import lleaves

    if setting.leaves > 31:  # its compiler takes too long
        return None
    with tempfile.TemporaryDirectory() as folder:
        booster.save_model(path := Path(folder, "model.txt"))
        model = lleaves.Model(str(path))
        model.compile()
    return lambda X: model.predict(X, n_jobs=setting.threads if len(X) > 1000 else 1)


COMPILERS = {"oneDAL": ("daal4py", one_dal), "lleaves": ("lleaves", lleaves)}


def in_turn(predict, batches):
    """Each call takes the next batch: on a single one, the processor would learn every branch."""
    endless = itertools.cycle(batches)
    return lambda: predict(next(endless))


def compare(name, arguments):
    task, rounds, leaves, most_rows = MODELS[name]
    data = generate(task, arguments.train_rows, N_FEATURES, N_CLASSES, n_test=most_rows)
    setting = Setting(arguments.threads, rounds, leaves)
    fitted = {engine: ENGINES[engine](data, setting) for engine in (PRODUCT, *arguments.peers)}
    estimator, predict = fitted[PRODUCT]
    method = getattr(estimator.model_, predict.__name__)
    calls = {engine: each.predict for engine, each in fitted.items()}
    calls[PRODUCT] = lambda X: method(X, n_jobs=arguments.threads)
    for engine, (module, make) in COMPILERS.items():
        if (
            "lightgbm" in fitted
            and find_spec(module)
            and (call := make(fitted["lightgbm"].model, data, setting))
        ):
            calls[engine] = call

    rows = []
    for size in (most_rows, 10_000, 100, 1):
        batches = np.split(data.X_test[: size * min(2000, most_rows // size)], min(2000, most_rows // size))
        ours, *theirs = (best_time(in_turn(call, batches), arguments.repeats) for call in calls.values())
        rows.append([f"{size:,}", *map(format_seconds, (ours, *theirs)), f"{min(theirs) / ours:.2f}x"])
    print(f"{name}: {task}, {rounds:,} rounds, {leaves} leaves, {N_FEATURES} float32 features.\n")
    print_table(["Rows", *calls, "Against the fastest peer"], rows, text_columns=0)

    records = [dict(enumerate(row)) for row in data.X_test[:2000].tolist()]
    ways = {"from a dict": in_turn(method, records), "through the estimator": in_turn(predict, batches)}
    for way, call in ways.items():
        print(f"One row {way}: {format_seconds(best_time(call, arguments.repeats))}.")
    print()


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--train-rows", type=int, default=30_000)
    arguments = parser.parse_args()
    print_setup(arguments.threads)
    for name in arguments.models:
        compare(name, arguments)


if __name__ == "__main__":
    main()
