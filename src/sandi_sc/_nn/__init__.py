"""What the networks share: the device, the training loop and weight files."""
