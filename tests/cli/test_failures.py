"""A failure is one line and a status, and leaves every file as it was."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fastgbdt

TRAIN = "train data.csv --max-iter 2 --out new.gbdt"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(fastgbdt.__file__).parents[1])}
posix = pytest.mark.skipif(os.name != "posix", reason="signals and pipes differ")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def start(line, *options):
    command = [sys.executable, *options, "-m", "fastgbdt", *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=ENVIRONMENT)


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        (f"{TRAIN} --target label --memory-limit 1.2.3kB", 2, "--memory-limit must be"),
        (f"{TRAIN} --target label --groups 3", 1, "no column '3'"),
        ("trian", 2, "Did you mean train?"),
        (f"{TRAIN} --target label --task regresion", 2, "maybe you meant 'regression'?"),
        ("predict model.gbdt", 2, "required: DATA"),
        (TRAIN, 2, "--target is needed"),
        (f"{TRAIN} --target lable", 1, "Did you mean 'label'?"),
        (f"{TRAIN} --target label --ignore idd", 1, "Did you mean 'id'?"),
        (f"{TRAIN} --target label --weight wieght", 1, "Did you mean 'weight'?"),
        (f"{TRAIN} --target label --monotonic-cst yeras=1", 1, "Did you mean 'years'?"),
        (f"{TRAIN} --target label --interaction-cst 'x;yeras'", 1, "Did you mean 'years'?"),
        (f"{TRAIN} --target amount --loss huber --quantile 0.9", 2, "--quantile is for --loss quantile"),
        (f"{TRAIN} --target label --max_depth 3", 2, "Did you mean --max-depth?"),
        (f"{TRAIN} --target label --learning-rate fast", 2, "--learning-rate must be"),
        (f"{TRAIN} --target label --class-weight yse=2", 1, "the classes are ['no', 'yes']"),
        (f"{TRAIN} --target label --features x,label", 2, "another role"),
        (f"{TRAIN} --target label --sep ;;", 1, "--sep must be"),
        (f"{TRAIN} --target label --encoding nonsense", 1, "--encoding must be"),
        (f"{TRAIN} --target x", 1, "The target column 'x' has no value in row"),
        (f"{TRAIN} --target label --task regression", 1, "'label' must hold numbers"),
        (f"{TRAIN} --target grade --weight x --task regression", 1, "The weight column 'x'"),
        (f"{TRAIN} --target grade --loss gamma", 1, "but row "),
        (f"{TRAIN} --target grade --task ranking", 2, "needs --groups"),
        (f"{TRAIN} --target grade --task classification --loss poisson", 2, "is for regression"),
        (f"{TRAIN} --target label --validation bad.csv", 1, "'oops'"),
        ("train bad.csv --target label --out model.gbdt", 1, "add it to --missing"),
        ("train data.parquet --target label --out new.gbdt --text x", 2, "for CSV"),
        ("train data.csv --target label --out ./data.csv", 2, "overwrite an input"),
        ("train data.csv --target label --out bad.csv", 2, "name of a table"),
        ("train data.csv --target label --out nowhere/new.gbdt", 1, "does not exist"),
        ("predict model.gbdt absent.csv", 1, "absent.csv: No such file"),
        ("predict data.csv model.gbdt", 1, "not a fastgbdt"),
        ("predict model.gbdt data.csv --out data.csv", 2, "overwrite an input"),
        ("predict model.gbdt data.csv --out model.gbdt", 2, "overwrite an input"),
        ("predict model.gbdt parts --out parts/3.csv", 2, "in the input folder"),
        ("predict model.gbdt data.csv --out out.xlsx", 2, "no format"),
        ("predict model.gbdt data.csv --interval 0.9", 1, "regression"),
        ("predict model.gbdt parts", 1, "2.csv has 'oops'"),
        ("predict model.gbdt parts --out data.parquet", 1, "2.csv has 'oops'"),
        ("predict model.gbdt parts --out data.csv", 1, "2.csv has 'oops'"),
        (
            "evaluate model.gbdt data.csv --target code",
            1,
            "a label that training did not have, first in row 1.",
        ),
        ("export model.gbdt --out model.pkl", 2, ".onnx or .gbdt"),
        ("demo --out parts", 1, "not empty"),
    ],
)
def test_failures(line, status, cause, run, train, frame):
    train("--target label --early-stopping false")
    Path("parts").mkdir()
    frame.to_csv("parts/1.csv", index=False)
    for name in ("bad.csv", "parts/2.csv"):
        frame.assign(x=[*frame["x"][:-1], "oops"]).to_csv(name, index=False)
    before = contents()
    out, err = run(line, status)
    (message,) = [line for line in err.splitlines() if not line.startswith("Task:")]
    assert message.startswith("fastgbdt: error: ")
    assert cause in message
    assert (out, contents()) == ("", before)


@pytest.mark.parametrize(
    "line", ["--help", "predict model.gbdt data.csv", "evaluate model.gbdt data.parquet"]
)
def test_only_training_imports_scikit_learn(line, train):
    train("--target label")
    process = start(line, "-v")
    out, err = process.communicate()
    assert (process.returncode, bool(out)) == (0, True)
    assert b"import 'fastgbdt.cli'" in err
    assert b"import 'sklearn'" not in err
    assert b"import 'pandas'" not in err


@posix
def test_a_closed_pipe_is_quiet(train, frame):
    train("--target label")
    pd.concat([frame] * 20).to_parquet("long.parquet")
    with start("predict model.gbdt long.parquet") as process:
        assert process.stdout.readline().startswith(b"prediction,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_is_quiet(number, frame):
    before = contents()
    with start(f"{TRAIN} --target amount --max-iter 10000000 --early-stopping false --n-jobs 1") as process:
        assert process.stderr.readline().startswith(b"Task:")
        process.send_signal(number)
        assert (process.communicate(), process.returncode) == ((b"", b""), 128 + number)
    assert contents() == before
