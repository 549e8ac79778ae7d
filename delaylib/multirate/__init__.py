"""Slow, randomly late outputs: the methods of Chen, Gao, Liu, Wang and Zhu."""
