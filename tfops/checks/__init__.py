"""The parts of an export's check that need no TensorFlow: probes, comparison and the report."""
