"""One module per `hpfilter` command: a docstring, `add_arguments(parser)` and `run(args)`."""
