"""Each plot is rendered, which fails if a name is typeset as mathematics, and its marks are checked."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from fastgbdt.explain import plots

pytestmark = [
    pytest.mark.usefixtures("pyplot"),
    pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning"),
]


def rendered(ax):
    ax.figure.draw_without_rendering()
    return ax


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("by", ["gain", "splits"])
def test_importance(model, by):
    sizes = 100 * model.feature_importances_ if by == "gain" else model.split_counts_
    ax = rendered(plots.importance(model, by=by))
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], np.sort(sizes)[::-1])
    assert {r"cost $\bad{$ <script>", r"plan\x1b[2J\n"} <= set(texts(ax.get_yticklabels()))
    assert texts(ax.get_yticklabels()).index("town") == list(np.argsort(-sizes, kind="stable")).index(2)


def test_shap_summary(make_model, frame):
    model = make_model(3)
    ax = rendered(plots.shap_summary(model, frame, output=r"$\bad{$"))
    dots = ax.collections[texts(ax.get_yticklabels()).index("town")].get_offsets()
    np.testing.assert_array_equal(np.sort(dots[:, 0]), np.sort(model.shap_values(frame)[:, 2, 0]))


@pytest.mark.parametrize("top", [3, 12])
def test_waterfall_leads_to_the_score(make_model, frame, top):
    model, row = make_model(3), frame.dropna()[:1]
    ax = rendered(plots.waterfall(model, row, output=2, top=top))
    first, last = ax.patches[0], ax.patches[-1]
    assert last.get_x() == pytest.approx(model.expected_value_[2])
    assert first.get_x() + first.get_width() == pytest.approx(model.decision_function(row)[0, 2])
    assert ("4 other columns" if top == 3 else f"town = {row['town'].item()}") in texts(ax.get_yticklabels())


@pytest.mark.parametrize("column", range(7))
def test_dependence(model, frame, column):
    ax = rendered(plots.dependence(model, frame, column, color=(column + 1) % 7))
    values = model.shap_values(frame)[:, column]
    np.testing.assert_array_equal(np.sort(ax.collections[0].get_offsets().data[:, 1]), np.sort(values))


@pytest.mark.parametrize("column", [0, 1, 4])
def test_columns_with_no_values(model, frame, column):
    rows = frame[:1].assign(**{frame.columns[column]: None})
    assert rendered(plots.dependence(model, rows, column, color=column)).has_data()
    assert rendered(plots.shap_summary(model, rows)).has_data()


@pytest.mark.parametrize("shape", [{}, {"n_leaves": 1}, {"n_outputs": 5, "vector_leaves": True}], ids=str)
def test_tree_shows_every_leaf(make_model, shape):
    model = make_model(**shape)
    labels = texts(rendered(plots.tree(model, 1, max_depth=99)).texts)
    assert sum(label.endswith("%)") for label in labels) == shape.get("n_leaves", 12)


def test_tree_is_cut_at_a_depth(make_model):
    labels = texts(rendered(plots.tree(make_model(n_leaves=2000, n_rounds=1, chain=True), max_depth=3)).texts)
    assert sum(label.startswith("more splits") for label in labels) == 1
    assert len(labels) == 7 + 6


def test_learning_curve(pyplot):
    fitted = SimpleNamespace(scoring="loss", train_score_=[-3, -2, -1], validation_score_=[-3, -2, -2.5])
    _, given = pyplot.subplots()
    assert rendered(plots.learning_curve(fitted, ax=given)) is given
    assert list(given.lines[1].get_ydata()) == [3, 2, 2.5]
    assert texts(given.get_legend().get_texts()) == ["training", "validation", "best: round 1"]


def test_bad_requests_are_refused(model, frame, pyplot):
    for plot, arguments, options, message in [
        (plots.learning_curve, (), {}, "early stopping"),
        (plots.importance, (), {"by": "cover"}, "gain"),
        (plots.importance, (), {"top": 0}, "top"),
        (plots.shap_summary, (frame,), {"output": 1}, "output"),
        (plots.waterfall, (frame,), {}, "one row, not 120"),
        (plots.dependence, (frame, "nowhere"), {}, "nowhere"),
        (plots.dependence, (frame, 0), {"color": "nowhere"}, "nowhere"),
        (plots.tree, (5,), {}, "no tree 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            plot(model, *arguments, **options)
    with pytest.raises(TypeError, match="fitted estimator"):
        plots.importance(frame)
    assert not pyplot.get_fignums()


def test_a_missing_extra_names_its_install_command():
    code = "import sys; sys.modules['matplotlib'] = None; from fastgbdt.explain import plots"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert 'pip install ".[plot]"' in result.stderr


def test_a_path_is_refused_with_the_remedy(model):
    with pytest.raises(TypeError, match="open_files"):
        plots.shap_summary(model, "rows.csv")
