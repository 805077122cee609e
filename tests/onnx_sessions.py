"""Running an exported model. onnxruntime has no build for Python 3.15, where the test is skipped."""

import pytest


def onnx_session(exported):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)
