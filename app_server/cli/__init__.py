"""The `treadle` executable: argv to one subcommand."""
