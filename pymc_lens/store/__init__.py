"""The stored trace and summary, and the fingerprint of the data."""
