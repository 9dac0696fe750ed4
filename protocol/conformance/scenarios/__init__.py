"""The scenarios, one file to an area. A file's first line is the title of its rules."""
