"""The staged fit, its result folder, batches and the command line."""
