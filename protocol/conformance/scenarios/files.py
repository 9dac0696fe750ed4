"""Files and file search"""

import base64
import os

from ..expect import Json, eventually, expect_equal, expect_in, expect_like
from ..rig import Rig
from ..rules import scenario


def search(rig: Rig, query: str) -> list[Json]:
    files: list[Json] = rig.server.request("fuzzyFileSearch", query=query, roots=[rig.workspace])[
        "files"
    ]
    return files


@scenario("FS-1", "core")
def bytes_round_trip(rig: Rig) -> None:
    """Any bytes can be written, described, listed and read back."""
    folder, data = rig.workspace / "a/b", base64.b64encode(bytes(range(256))).decode()
    rig.server.request("fs/createDirectory", path=folder)
    rig.server.request("fs/writeFile", path=folder / "f", dataBase64=data)
    expect_equal((folder / "f").read_bytes(), bytes(range(256)))
    expect_equal(rig.server.request("fs/readFile", path=folder / "f"), {"dataBase64": data})
    modified = (folder / "f").stat().st_mtime_ns // 1_000_000
    metadata = {"isFile": True, "isDirectory": False, "isSymlink": False, "modifiedAtMs": modified}
    expect_like(rig.server.request("fs/getMetadata", path=folder / "f"), metadata)
    entries = [{"fileName": "f", "isDirectory": False, "isFile": True}]
    expect_equal(rig.server.request("fs/readDirectory", path=folder), {"entries": entries})


@scenario("FS-2", "core")
def links_are_kept(rig: Rig) -> None:
    """Writing through a link keeps it and its target's mode; removing one spares its target."""
    script, link = rig.write("real/run.sh", "old"), rig.workspace / "link"
    script.chmod(0o755)
    link.symlink_to(script)
    rig.server.request("fs/writeFile", path=link, dataBase64="bmV3")
    expect_equal((link.is_symlink(), script.stat().st_mode & 0o777), (True, 0o755))
    (rig.workspace / "alias").symlink_to(script.parent)
    rig.server.request("fs/remove", path=rig.workspace / "alias")
    expect_equal((os.path.lexists(rig.workspace / "alias"), rig.read(script)), (False, "new"))


@scenario("FS-3", "core")
def folders_copy_and_remove(rig: Rig) -> None:
    """A folder is copied only with `recursive`, and never into itself; removal takes it whole."""
    source, copy = rig.write("source/deep/f", "text").parents[1], rig.workspace / "copy"
    rig.server.refusal("fs/copy", sourcePath=source, destinationPath=copy)
    rig.server.refusal("fs/copy", sourcePath=source, destinationPath=source / "in", recursive=True)
    rig.server.request("fs/copy", sourcePath=source, destinationPath=copy, recursive=True)
    rig.server.refusal("fs/remove", path=source, recursive=False)
    rig.server.request("fs/remove", path=source)
    rig.server.request("fs/remove", path=source)
    rig.server.refusal("fs/remove", path=source, force=False)
    expect_equal((source.exists(), rig.read("copy/deep/f")), (False, "text"))


@scenario("FS-4", "robust")
def bad_requests_lose_nothing(rig: Rig) -> None:
    """A missing file, a pipe, a relative path, bad base64 and a copy onto itself are refused."""
    file, pipe = rig.write("f", "kept"), rig.workspace / "pipe"
    os.mkfifo(pipe)
    for path in (rig.workspace / "absent", pipe, rig.workspace):
        expect_in(str(path), rig.server.refusal("fs/readFile", path=path)["message"])
    rig.server.refusal("fs/readFile", path="f")
    rig.server.refusal("fs/writeFile", path=file, dataBase64="not base64!")
    rig.server.refusal("fs/copy", sourcePath=file, destinationPath=file)
    expect_equal(rig.read(file), "kept")


@scenario("FS-5", "robust")
def watches_report_changes(rig: Rig) -> None:
    """A watch on a file survives the file's replacement; one on a folder names what changed."""
    file = rig.write("watched/f", "one")
    rig.server.request("fs/watch", watchId="file", path=file)
    rig.server.request("fs/watch", watchId="folder", path=rig.outside)
    rig.server.refusal("fs/watch", watchId="file", path=file)
    for text in ("two", "three"):
        rig.write("draft", text).replace(file)
        rig.server.wait("fs/changed", watchId="file", changedPaths=[str(file)])
    new = rig.write(rig.outside / "new", "")
    expect_in(str(new), rig.server.wait("fs/changed", watchId="folder").params["changedPaths"])
    rig.server.request("fs/unwatch", watchId="file")
    rig.server.request("fs/watch", watchId="file", path=file)


@scenario("FS-6", "core")
def search_ranks_and_ignores(rig: Rig) -> None:
    """`fuzzyFileSearch` puts the best match first, marks its letters, and skips ignored files."""
    rig.write(".gitignore", "build/\n")
    for path in ("src/parser.py", "p/a/r/s/e/r.txt", "build/parser.py", "other.py"):
        rig.write(path, "")
    best = {"root": str(rig.workspace), "path": "src/parser.py", "file_name": "parser.py"}
    best_match = best | {"match_type": "file", "indices": [4, 5, 6, 7, 8, 9]}
    expect_like(search(rig, "parser"), [best_match, {"path": "p/a/r/s/e/r.txt"}])
    expect_equal(search(rig, ""), [])


@scenario("FS-7", "robust")
def search_follows_the_disk(rig: Rig) -> None:
    """New files are found and deleted ones are not; positions count characters; `.git` is out."""
    old = rig.write("été/notes.md", "")
    expect_like(search(rig, "notes"), [{"path": "été/notes.md", "indices": [4, 5, 6, 7, 8]}])
    old.rename(rig.workspace / ".headings")
    expect_equal(search(rig, "notes"), [])
    found = eventually(lambda: search(rig, "head") or None, "the new file to be found")
    expect_like(found, [{"path": ".headings"}])
