"""What breaks a policy: sweeps of noise, delay, faulty sensors, pushes and physics."""
