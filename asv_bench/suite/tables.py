from benchmarks import frames
from benchmarks.engines import Setting, fit_fastgbdt
from fastgbdt.data.inference import read_training


class Strings:
    """Ten columns of text, of 2 to 20,000 values."""

    params = (list(frames.STRING_FORMS), [2_000, 1_000_000])
    param_names = ("form", "rows")

    def setup(self, form, rows):
        self.X = frames.STRING_FORMS[form](frames.string_table(rows)[0])

    def time_encode(self, form, rows):
        read_training(self.X, n_threads=2)


class Sparse:
    """50,000 columns, of which a row has about 50."""

    params = ([2_000, 100_000],)
    param_names = ("rows",)
    timeout = 300

    def setup(self, rows):
        self.data = frames.sparse_set(*frames.generate_sparse(rows))

    def time_fit(self, rows):
        fit_fastgbdt(self.data, Setting(rounds=10))
