"""The reports that go beside a build."""
