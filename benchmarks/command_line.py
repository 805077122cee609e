"""Whole runs of `fastgbdt train` and `predict`, beside the same job as a script of polars and LightGBM."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import argument_parser, best_time, format_seconds, print_setup, print_table

READ = """
import sys, lightgbm, polars as pl
data = (pl.read_csv if sys.argv[1].endswith("csv") else pl.read_parquet)(sys.argv[1])
X = data.drop("id", "y").with_columns(pl.col(pl.String).cast(pl.Enum(list("abcd"))).to_physical()).to_numpy()
"""
TRAIN = """
rows = lightgbm.Dataset(X, (data["y"] == "yes").to_numpy(), categorical_feature=[17, 18, 19])
lightgbm.train({"objective": "binary", "verbose": -1}, rows, 100).save_model(sys.argv[2])
"""
PREDICT = """
chances = lightgbm.Booster(model_file=sys.argv[2]).predict(X)
data.select("id", no=1 - chances, yes=chances).write_csv(sys.stdout.buffer)
"""


def make_table(n_rows):
    random = np.random.default_rng(0)
    columns = {f"x{i}": random.normal(size=n_rows).round(5) for i in range(17)}
    columns |= {f"c{i}": random.choice(list("abcd"), n_rows) for i in range(3)}
    signal = columns["x0"] * columns["x1"] + (columns["c0"] == "a") + random.normal(size=n_rows)
    return pl.DataFrame(columns | {"id": np.arange(n_rows), "y": np.where(signal > 0, "yes", "no")})


def time_runs(path, threads, repeats):
    ours, theirs = path.with_name("model.gbdt"), path.with_name("model.txt")
    plain = ["--target", "y", "--ignore", "id", "--early-stopping", "false"]
    environment = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "POLARS_MAX_THREADS"], str(threads))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": environment}
    for words in (
        ["-m", "fastgbdt", "train", path, "--out", ours, *plain],
        ["-c", READ + TRAIN, path, theirs],
        ["-m", "fastgbdt", "predict", ours, path, "--keep", "id"],
        ["-c", READ + PREDICT, path, theirs],
    ):
        command = [sys.executable, *words]
        yield best_time(lambda command=command: subprocess.run(command, check=True, **quiet), repeats)


def rows(arguments, folder):
    for n_rows in arguments.rows:
        table = make_table(n_rows)
        for ending, write in (("csv", table.write_csv), ("parquet", table.write_parquet)):
            write(path := folder / f"data.{ending}")
            seconds = time_runs(path, arguments.threads, arguments.repeats)
            yield [f"{n_rows:,} x 20, {ending}", *map(format_seconds, seconds)]


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000])
    arguments = parser.parse_args()
    print_setup(arguments.threads)
    with tempfile.TemporaryDirectory() as folder:
        print_table(["File", "train", "LightGBM", "predict", "LightGBM"], rows(arguments, Path(folder)))


if __name__ == "__main__":
    main()
