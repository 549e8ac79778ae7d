"""System identification from slow, randomly late outputs and from weak inputs."""
