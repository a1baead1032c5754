"""Writes a model as plain C and as ONNX, from the NumPy runtime's graph. It needs no TensorFlow.

`values` records what the runtime's operations do as a few simple steps, `tables` does the same for
the encoder, and `program` ties the steps to a signature. `c` and `onnx_form` write those steps.
"""

from tfops.codegen.converting import convert

__all__ = ["convert"]
