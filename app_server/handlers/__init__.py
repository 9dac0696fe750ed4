"""One module per method group: params in, response out."""
