"""What runs in the same process as the project: the gate, the workers and their parent."""
