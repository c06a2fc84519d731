"""The atom source: its prior, its moves and its step method."""
