"""Fine-tuning a network, or fitting a probe."""
