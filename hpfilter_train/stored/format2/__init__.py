"""Runs the models of format version 2 whose network corrects the blend. Such models are read, but never trained.

Stored weights depend on every number in this folder, so none of it may change.
"""
