"""Each command gives what the library gives."""

import io
import itertools
import json
import re
import shlex
from pathlib import Path

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from onnx_sessions import onnx_session
from sklearn import metrics

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival, load
from fastgbdt.cli.parameters import ESTIMATORS, option
from fastgbdt.estimators.rules import parameter_table

FEATURES = ["x", "code", "flag", "day"]
# Options, the estimator that they stand for, and the columns that it is fitted with.
CASES = {
    "--target label": (GBDTClassifier(), {"y": "label"}),
    "--target high --weight weight": (GBDTClassifier(), {"y": "high", "sample_weight": "weight"}),
    "--target grade --class-weight 0=5,1=1": (GBDTClassifier(class_weight={0: 5, 1: 1}), {"y": "grade"}),
    "--target high,odd,died": (GBDTClassifier(), {"y": ["high", "odd", "died"]}),
    "--target amount --groups query": (GBDTRegressor(), {"y": "amount", "groups": "query"}),
    "--target grade --task regression --offset years": (GBDTRegressor(), {"y": "grade", "offset": "years"}),
    "--target amount --target years": (GBDTRegressor(), {"y": ["amount", "years"]}),
    "--target grade --loss poisson --exposure years": (
        GBDTRegressor(loss="poisson"),
        {"y": "grade", "exposure": "years"},
    ),
    "--target amount --loss quantile --quantile 0.1,0.9": (
        GBDTRegressor(loss="quantile", quantile=[0.1, 0.9]),
        {"y": "amount"},
    ),
    "--target amount --loss huber --monotonic-cst X=1 --max-features 1 --memory-limit 1kB": (
        GBDTRegressor(loss="huber", monotonic_cst={"x": 1}, max_features=1.0),
        {"y": "amount"},
    ),
    "--target amount --interaction-cst 'x,code;flag' --early-stopping false": (
        GBDTRegressor(interaction_cst=[["x", "code"], ["flag"]], early_stopping=False),
        {"y": "amount"},
    ),
    "--target grade --task ranking --groups query": (GBDTRanker(), {"y": "grade", "groups": "query"}),
    "--target amount --event died": (GBDTSurvival(), {"y": "amount", "event": "died"}),
    "--target amount --event died --loss aft": (GBDTSurvival(loss="aft"), {"y": "amount", "event": "died"}),
}


@pytest.mark.parametrize(("options", "data"), list(zip(CASES, itertools.cycle(["data.csv", "data.parquet"]))))
def test_every_task_matches_the_estimator(options, data, run, train, frame):
    estimator, columns = CASES[options]
    arguments = {name: frame[column] for name, column in columns.items()}
    estimator.set_params(max_iter=8).fit(frame[FEATURES], **arguments)
    task = next(task for task, kind in ESTIMATORS.items() if isinstance(estimator, kind))
    assert f"Task: {task}" in train(options, data).err
    shifts = {name: arguments[name] for name in ("exposure", "offset") if name in arguments}
    predicted = run(f"predict model.gbdt {data}").table()
    expected = estimator.predict(frame, **shifts).reshape(len(frame), -1)
    assert_array_equal(predicted.filter(regex="^(prediction|quantile)"), expected)
    if task == "classification":
        assert_array_equal(predicted.filter(like="probability"), estimator.predict_proba(frame))
    scores = json.loads(run(f"evaluate model.gbdt {data} --json").out)
    if "--quantile" not in options:
        arguments.pop("groups" if task == "regression" else "", None)
        assert scores[estimator._default_metric] == pytest.approx(estimator.score(frame, **arguments))
    shap = run(f"explain model.gbdt {data}").table().to_numpy().reshape(len(frame), -1, len(FEATURES) + 1)
    assert_allclose(shap.sum(axis=2).squeeze(), estimator.model_.decision_function(frame), atol=1e-9)


def test_scores_match_scikit_learn(run, train, frame):
    report = train("--target label --validation data.parquet").out
    chances = load("model.gbdt").predict_proba(frame)[:, 1]
    scores = json.loads(run("evaluate model.gbdt data.csv --json").out)
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(frame["label"], chances))
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(frame["label"], chances))
    assert run("evaluate model.gbdt data.csv").out in report
    frame[frame["high"]].to_csv("one.csv")
    assert "no roc_auc" in run("evaluate model.gbdt one.csv").err


def test_training_ends_with_the_held_out_score_and_top_features(train, frame):
    report = train("--target amount --early-stopping").out
    estimator = GBDTRegressor(max_iter=8, early_stopping=True, scoring="neg_root_mean_squared_error")
    expected = -estimator.fit(frame[FEATURES], frame["amount"]).validation_score_[-1]
    assert f"Held-out root_mean_squared_error: {expected:.5g}," in report
    assert re.search(r"#{20} +\d+  x\n", report)


def test_a_continued_model_claims_no_held_out_score(run, train):
    train("--target amount")
    assert "there is no score" in run("train data.csv --init-model model.gbdt --out more.gbdt").out


def test_every_parameter_is_an_option(run, capsys):
    with pytest.raises(SystemExit):
        run("help train")
    names = {name for kind in ESTIMATORS.values() for name in parameter_table(kind)} - {"warm_start"}
    assert set(map(option, names)) <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    "options",
    [
        "--target label",
        "--target amount --loss absolute_error",
        "--target amount --quantile 0.9",
        "--target amount --tweedie-power 1.2",
        "--target amount,years --loss huber",
        "--target amount --event died --loss aft",
        "--target grade --groups query --ndcg-at 2",
    ],
)
def test_continuing_equals_an_unbroken_fit(options, run, train):
    train(f"{options} --early-stopping false")
    expected = run("predict model.gbdt data.csv").out
    train(f"{options} --early-stopping false --max-iter 3")
    run("train data.csv --init-model model.gbdt --out model.gbdt --early-stopping false --max-iter 8")
    assert run("predict model.gbdt data.csv").out == expected


@pytest.mark.parametrize("option", ["quantile 0.5", "huber-delta 0.5", "tweedie-power 1.2"])
def test_the_option_of_a_loss_chooses_it(option, train):
    train(f"--target amount --{option}")
    assert option.startswith(load("model.gbdt").loss_name)


def test_queries_keep_apart_however_their_ids_are_spelt(run, train, frame):
    train("--target grade --task ranking --groups query")
    expected = run("evaluate model.gbdt data.csv").out
    for ids in ([f"{10**20 + query}" for query in frame["query"]], frame["query"].replace(0, "head")):
        frame.assign(query=ids).to_csv("new.csv", index=False)
        assert run("evaluate model.gbdt new.csv").out == expected
    train("--target grade --task ranking --groups query --text query --validation new.csv", "new.csv")


def test_intervals_curves_and_raw_scores(run, train, frame):
    train("--target amount")
    table = run("predict model.gbdt data.csv --interval 0.8 --raw").table()
    assert_array_equal(table[["lower", "upper"]], load("model.gbdt").predict_interval(frame, 0.8))
    assert_array_equal(table["raw_score"], table["prediction"])
    train("--target amount --event died")
    table = run("predict model.gbdt data.csv --times 1,2.5").table()
    assert_array_equal(
        table[["survival_1", "survival_2.5"]], load("model.gbdt").predict_survival(frame, [1, 2.5])
    )


def test_exposure_is_never_dropped_unasked(run, train, frame):
    train("--target grade --loss poisson --exposure years")
    frame[FEATURES].to_csv("new.csv", index=False)
    assert "--exposure" in run("predict model.gbdt new.csv", 1).err
    rates = run("predict model.gbdt new.csv --exposure 1").table()["prediction"]
    assert_array_equal(rates, load("model.gbdt").predict(frame))
    assert "ONNX does not apply" in run("export model.gbdt --out model.onnx").err


def test_spellings_are_remembered(run, train, frame):
    train("--target amount")
    expected = run("predict model.gbdt data.csv").out
    frame.fillna({"x": -999}).to_csv("odd.csv", sep=";", decimal=",", date_format="%d.%m.%Y")
    train("--target amount --missing=-999,0 --date-format %d.%m.%Y", "odd.csv")
    assert run("predict model.gbdt odd.csv").out == run("predict model.gbdt data.csv").out == expected


def test_a_code_stays_a_category_in_a_file_where_it_looks_like_a_number(run, train, frame):
    train("--target amount")
    rows = frame[frame["code"] == "7"]
    rows.to_csv("new.csv", index=False)
    assert_array_equal(
        run("predict model.gbdt new.csv").table()["prediction"], load("model.gbdt").predict(rows)
    )


@pytest.mark.parametrize(
    ("spelling", "doubt"),
    [
        ({"08": "8"}, "'8' where training had '08'"),
        ({"08": "08."}, "'08.' where training had '08'"),
        ({"7": "e\u0301"}, r"'e\u0301' where training had '\xe9'"),
        ({"7": "a", "08": "b", "007": "c"}, "none of training's categories"),
    ],
)
def test_a_category_in_another_spelling_gets_a_warning(spelling, doubt, run, train, frame):
    frame.replace({"code": {"7": "\xe9"}}).to_csv("old.csv")
    train("--target amount", "old.csv")
    assert not run("predict model.gbdt old.csv").err
    frame.replace({"code": {"7": "\xe9"} | spelling}).to_csv("new.csv")
    assert doubt in run("predict model.gbdt new.csv").err


def test_a_header_may_be_in_another_case(run, train, frame):
    train("--target amount --weight weight")
    frame.rename(columns=str.upper).to_csv("new.csv")
    for command in ("predict", "evaluate"):
        assert run(f"{command} model.gbdt new.csv") == run(f"{command} model.gbdt data.csv")


def test_a_model_from_pandas_reads_the_csv_that_pandas_writes(run, frame):
    waits = pd.to_timedelta(frame["years"] - 1, "D").dt.round("s")
    X = frame[FEATURES].assign(
        wait=waits, days=waits.dt.round("D"), zoned=frame["day"].dt.tz_localize("Etc/GMT+5")
    )
    model = GBDTRegressor(max_iter=8, early_stopping=False).fit(X, frame["amount"] + frame["years"]).model_
    model.save("model.gbdt")
    X.to_csv("new.csv", sep=";", decimal=",")
    assert_array_equal(run("predict model.gbdt new.csv").table()["prediction"], model.predict(X))


@pytest.mark.parametrize("name", ["model.json", "model.ubj"])
def test_an_xgboost_file_is_a_model(name, run, frame):
    X = frame[["x", "code", "years"]].astype({"code": "category"})
    peer = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1).fit(X, frame["grade"])
    peer.save_model(name)
    chances = run(f"predict {name} data.csv").table().filter(like="probability")
    assert_allclose(chances, peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("out", ["out.csv", "out.tsv", "out.csv.gz", "out.parquet", "out.parq"])
def test_one_row_for_each_in_order_across_batches(out, run, train, frame, monkeypatch):
    train("--target label")
    monkeypatch.setattr("fastgbdt.cli.rows._BATCH_CELLS", 1)
    frame = frame.reindex([*range(200), -1, *range(200, 400)])
    frame.to_csv("new.csv", index=False)
    run(f"predict model.gbdt new.csv --keep id,code --out {out}")
    sep = "\t" if "tsv" in out else ","
    table = pd.read_parquet(out) if "parq" in out else pd.read_csv(out, sep=sep, dtype=str)
    assert table["id"].fillna("").tolist() == frame["id"].fillna("").tolist()
    assert_allclose(table["probability_yes"].astype(float), load("model.gbdt").predict_proba(frame)[:, 1])


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_no_rows_give_a_header(command, run, train, frame):
    train("--target label")
    frame[:0].to_csv("new.csv", index=False)
    header = run(f"{command} model.gbdt data.csv --keep id").out.partition("\n")[0]
    assert run(f"{command} model.gbdt new.csv --keep id").out == header + "\n"


def test_text_never_becomes_a_formula(run, frame):
    texts = ["=1+1", "+a", "-a", "@a", " =1", "\t1", "-1+1", 'a,"b"\n', "-1.5", "+7", "NA", "007"]
    frame = frame[:120].assign(**{"=note": texts * 10, "label": ["=yes", "-1"] * 60, "x": -1.5})
    frame[["=note", "label", "x", "years"]].to_csv("odd.csv", index=False)
    run("train odd.csv --target label --features years --out model.gbdt --max-iter 3 --min-samples-leaf 1")
    table = run("predict model.gbdt odd.csv --keep =note,x").table(dtype=str, keep_default_na=False)
    assert table["'=note"].tolist()[:12] == ["'" + text for text in texts[:7]] + texts[7:]
    assert (set(table["prediction"]), set(table["x"])) == ({"'=yes", "-1"}, {"-1.5"})
    run("predict model.gbdt odd.csv --keep =note --out out.parquet")
    assert pd.read_parquet("out.parquet")["=note"].tolist() == texts * 10


def test_kept_numbers_stay_as_they_were(run, train, frame):
    train("--target amount")
    texts, ids = ["-Inf", "-1,234.5", "+1E5"], [1234567890123.0, np.nan, 0.5]
    frame[:3].assign(text=texts, id=ids).to_parquet("new.parquet")
    table = run("predict model.gbdt new.parquet --keep text,id").table(dtype=str, keep_default_na=False)
    assert (table["text"].tolist(), table["id"].tolist()) == (texts, ["1234567890123", "", "0.5"])


def test_standard_input(run, train, monkeypatch):
    train("--target label")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("data.csv").read_bytes())))
    assert run("predict model.gbdt -").out == run("predict model.gbdt data.csv").out


def test_summary_is_the_mean_size_of_shap_values(run, train, frame):
    train("--target amount")
    table = run("explain model.gbdt data.csv --summary").table(index_col="column")["mean_absolute_shap"]
    assert table.is_monotonic_decreasing
    assert_allclose(table[FEATURES], np.abs(load("model.gbdt").shap_values(frame)).mean(axis=0))


@pytest.mark.parametrize("target", ["grade", "amount,years"])
def test_inspect(target, run, train):
    train(f"--target {target}")
    model = load("model.gbdt")
    assert repr(model) in run("inspect model.gbdt").out
    columns = json.loads(run("inspect model.gbdt --json").out)["columns"]
    assert [column["kind"] for column in columns] == ["number", "category", "number", "timestamp"]
    assert run("inspect model.gbdt --trees").table()["tree"].tolist() == model.trees_table()["tree"].tolist()


@pytest.mark.parametrize("names", ["auto", ["in years", "weight"]])
def test_another_library_s_model_is_used_and_exported(names, run, frame):
    X = frame[["years", "weight"]].to_numpy(np.float32)
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, frame["amount"], feature_name=names), 5)
    booster.save_model("model.txt")
    frame.rename(columns={"years": "in years"})[["id", "in years", "weight"]].to_csv("new.csv", index=False)
    run("export model.txt --out model.gbdt")
    for model in ("model.txt", "model.gbdt"):
        assert_allclose(run(f"predict {model} new.csv --keep id").table()["prediction"], booster.predict(X))
    run("export model.gbdt --out model.onnx")
    assert Path("model.onnx").read_bytes() == load("model.gbdt").to_onnx().SerializeToString()
    assert onnx_session(onnx.load("model.onnx")).get_inputs()


def test_the_manual_s_examples_run(run, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    for program, *words in (shlex.split(line, comments=True) for line in lines):
        if program == "cd":
            monkeypatch.chdir(*words)
        else:
            assert program == "fastgbdt"
            run(shlex.join(words))
    assert len(lines) > 10
