"""The one pipeline that fills a source with a method, and its ways in: files, Python objects and `evaluate`."""
