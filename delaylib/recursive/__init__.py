"""Weak inputs: the stochastic gradient algorithm, after Chen and Guo."""
