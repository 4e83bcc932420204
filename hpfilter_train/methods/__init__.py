"""The ways to fill that need no training, and the bounds, bands and scores that go with any way."""
