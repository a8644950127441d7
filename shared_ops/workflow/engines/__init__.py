"""The trainer and the evaluator, with their batches, gradients and devices."""
