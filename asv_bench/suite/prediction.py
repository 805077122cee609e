from benchmarks import datasets
from benchmarks.engines import Setting, fit_fastgbdt

MODELS = {
    "31 leaves": ("binary", Setting()),
    "255 leaves": ("binary", Setting(leaves=255)),
    "8 classes": ("multiclass", Setting()),
}


class Predict:
    """Models of 100 rounds, from raw values."""

    params = (list(MODELS), [1, 100, 10_000, 250_000])
    param_names = ("model", "rows")
    timeout = 300

    def setup_cache(self):
        return {
            name: fit_fastgbdt(datasets.generate(task, 50_000, 30), setting).model.model_
            for name, (task, setting) in MODELS.items()
        }

    def setup(self, models, name, rows):
        self.X = datasets.generate("binary", rows, 30, seed=1).X

    def time_predict_proba(self, models, name, rows):
        models[name].predict_proba(self.X)


class Explain:
    """SHAP values of a model of 100 rounds."""

    params = ([1, 10_000],)
    param_names = ("rows",)

    def setup(self, rows):
        data = datasets.generate("binary", 20_000, 30, n_test=rows)
        self.model, self.X = fit_fastgbdt(data, Setting()).model.model_, data.X_test
        self.model.shap_values(self.X)  # builds the explainer

    def time_shap_values(self, rows):
        self.model.shap_values(self.X)
