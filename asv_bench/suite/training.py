import os

from asv_runner.benchmarks.mark import SkipNotImplemented

from benchmarks import datasets, harness
from benchmarks.engines import Setting, fit_fastgbdt
from benchmarks.fit import warm_up


class Fit:
    """The plain setting, binning included."""

    params = (list(datasets.SHAPES), [1, 2])
    param_names = ("shape", "threads")
    timeout = 900
    number, rounds, repeat, warmup_time = 1, 1, (1, 10, 10.0), 0

    def setup(self, shape, threads):
        try:
            self.data = datasets.load(shape, os.environ.get("FASTGBDT_DATA"))
        except FileNotFoundError as error:
            raise SkipNotImplemented(str(error)) from error
        self.setting = Setting(threads, leaves=datasets.SHAPES[shape].leaves)
        warm_up(fit_fastgbdt, self.data.task, self.setting)

    def fit(self):
        return fit_fastgbdt(self.data, self.setting)

    def time_fit(self, shape, threads):
        self.fit()

    def track_peak_extra_memory(self, shape, threads):
        return harness.measured(self.fit)[2]

    track_peak_extra_memory.unit = "bytes"

    def track_test_loss(self, shape, threads):
        return self.data.test_loss(self.fit().predict(self.data.X_test))

    track_test_loss.unit = "loss"


class SampledFit:
    """Trees grown on a tenth of the rows, chosen by their gradients."""

    params = ([1, 2],)
    param_names = ("threads",)
    timeout = 300

    def setup(self, threads):
        self.data = datasets.load("tall_binary")
        warm_up(fit_fastgbdt, self.data.task, Setting(threads))

    def time_fit(self, threads):
        fit_fastgbdt(self.data, Setting(threads), subsample=0.1, sampling="gradient")
