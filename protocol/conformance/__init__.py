"""A black-box conformance kit for any server or client of the protocol.

It knows no server: all that it sees is a child process's pipes, the files in a scratch folder
and the HTTP requests that reach its scripted model.
"""
