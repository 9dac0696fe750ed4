"""`treadle app-server generate-json-schema` and `generate-ts`: the protocol for client authors."""

import argparse
import json
import sys
from pathlib import Path

from protocol.schema import DIALECT, protocol_schema, reachable
from protocol.typescript import typescript


def main(argv: list[str]) -> int:
    """`argv[0]` is the name of the generator."""
    generator, *options = argv
    parser = argparse.ArgumentParser(prog=f"treadle app-server {generator}")
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--experimental", action="store_true", help="no effect: every method is always included"
    )
    out: Path = parser.parse_args(options).out
    files = (
        {"index.ts": typescript(protocol_schema())} if generator == "generate-ts" else _schemas()
    )
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (out / name).write_text(text, encoding="utf-8")
    except OSError as error:
        print(f"treadle: cannot write {error.filename}: {error.strerror}", file=sys.stderr)
        return 1
    return 0


def _schemas() -> dict[str, str]:
    """The whole protocol in one file, and for each kind of message a file that stands alone."""
    whole = protocol_schema()
    schemas = {"protocol.schema.json": whole}
    for kind in whole["methods"]:
        types = reachable(whole["$defs"], [kind])
        schemas[f"{kind}.json"] = {"$schema": DIALECT, "$ref": f"#/$defs/{kind}", "$defs": types}
    return {name: json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}
