"""Executing notebooks with papermill, for `reproduce` and `sweep`.

A *job* is a notebook with values for its parameters, and a *run* is what came of it. A job passes
through these modules, in this order:

- `pool` keeps several jobs going, on this machine or on a Dask cluster;
- `runner` sends a job to a server, a process that has imported the libraries already;
- `server` takes one job after another;
- `kernel` starts a new Jupyter kernel for the job, and has papermill execute the cells on it;
- `start` is that kernel's process, and `watch` records there which files the notebook reads.
"""
