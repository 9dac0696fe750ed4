"""Does what `python -m` or `python -c` does, without putting the working directory on `sys.path`.

It runs as a script in an MCP server's own Python, which may be too old to have the option `-P`.
"""

import sys

if __name__ == "__main__":
    # Python has put this file's folder first instead, unless it was told to add nothing.
    if not any(getattr(sys.flags, flag, False) for flag in ("isolated", "safe_path")):
        del sys.path[0]
    kind, target = sys.argv[1:3]
    sys.argv[:3] = [kind]
    if kind == "-m":
        import runpy

        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        exec(compile(target, "<string>", "exec"))
