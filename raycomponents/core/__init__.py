"""What every kind shares: specs, pods, parts and runs."""
