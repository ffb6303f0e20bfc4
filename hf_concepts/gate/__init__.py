"""Two classifiers, and a verdict on the newer one."""
