"""The worker process, its installation and the models that it runs."""
