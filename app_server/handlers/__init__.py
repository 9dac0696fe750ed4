"""One module per method group: params in, response out. Each ends with its `ROUTES`."""
