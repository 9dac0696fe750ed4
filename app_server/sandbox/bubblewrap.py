"""The bubblewrap back end: each rule of an `Access` becomes a mount."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from app_server.processes.child import Confinement, Launch
from app_server.processes.keeper.order import Supervision
from app_server.processes.programs import find_program
from app_server.sandbox import seccomp
from app_server.sandbox.access import Access, ancestors, is_within
from app_server.sandbox.choice import Backend
from app_server.sandbox.temp import HOST_TMP, TMP, TMPDIR

Mount = tuple[str, list[str]]  # Where it goes, and bubblewrap's words for it.


def wrap(
    launch: Launch,
    access: Access,
    backend: Backend,
    namespaces: Sequence[int],
    overlays: Mapping[str, str],
    writes: tuple[str, list[str]] | None = None,
) -> Launch:
    """`overlays` has, for some real folders, another to mount in their place.

    There is no `--die-with-parent`, which would end a server that the command leaves running. The
    keeper sees to the whole tree. Nor `--new-session`: the keeper has already made one.
    """
    argv = [backend.bwrap, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
    # Bubblewrap starts outside the sandbox, where these could have it load a command's library.
    loader = {name: value for name, value in launch.env.items() if name.startswith("LD_")}
    argv += [word for variable in loader.items() for word in ("--setenv", *variable)]
    argv += ["--seccomp", "3", *_mounts(access, backend.proc, overlays)]
    argv += ["--chdir", str(launch.cwd), "--"]
    if launch.terminal:
        # If bubblewrap itself were on the terminal, Ctrl-C would end it instead of the command.
        argv += [find_program("setsid") or "setsid", "-c"]
    confinement = Confinement(
        namespaces,
        offered=seccomp.program(internet=True, unix=backend.supervises),
        supervision=_supervision(access, writes) if backend.supervises else None,
        claims_terminal=True,
    )
    return launch._replace(
        argv=[*argv, *launch.argv],
        cwd=Path("/"),  # The command's own folder may exist only inside the sandbox.
        env={name: value for name, value in launch.env.items() if name not in loader},
        confinement=confinement,
    )


def _supervision(access: Access, writes: tuple[str, list[str]] | None) -> Supervision:
    temp = access.temp
    assert temp
    return Supervision(
        seccomp.supervising_program(writes=bool(writes)),
        seccomp.supervised_calls(),
        seccomp.number_of("seccomp") or 0,
        own_network=not access.network,
        sockets=temp.sockets,
        private={TMPDIR: temp.tmpdir, TMP: temp.tmp},
        writes=writes,
    )


def _mounts(access: Access, proc: bool, overlays: Mapping[str, str]) -> list[str]:
    rules = {path: mode for path, mode in access.rules.items() if os.path.exists(path)}
    if access.own_tmp:
        rules.pop(TMP, None)  # `_temporary` sees to the real one.
    overlays = {real: x for real, x in overlays.items() if access.mode(real) != "hidden"}
    # A mount point cannot be renamed, but a plain folder above it could be, which would carry a
    # guarded path out from under its rule before the next command.
    above = {folder for path in rules.keys() - access.movable for folder in ancestors(path)}
    rules |= {folder: "write" for folder in above if access.mode(folder) == "write"}
    hidden = [path for path, mode in rules.items() if mode == "hidden"]
    words = ["--bind" if rules.pop("/") == "write" else "--ro-bind", "/", "/", "--dev", "/dev"]
    # A container may forbid a new /proc. The host's must not show through in its place.
    words += ["--proc" if proc else "--tmpfs", "/proc"]

    rebuilt = _folders_to_rebuild(access, hidden, overlays)
    mounts = [*_temporary(access), *((path, _copy_of(path, access)) for path in rebuilt)]
    mounts += [(real, ["--bind", merged, real]) for real, merged in overlays.items()]
    sealed = list(rebuilt)
    for path, mode in rules.items():
        if mode != "hidden":
            mounts.append((path, ["--bind" if mode == "write" else "--ro-bind", path, path]))
        elif os.path.dirname(path) in rebuilt:
            continue
        elif os.path.isdir(path):
            mounts.append((path, ["--tmpfs", path]))
            sealed.append(path)
        else:
            mounts.append((path, ["--ro-bind", "/dev/null", path]))
    mounts += [(path, ["--tmpfs", path]) for path in access.emptied]
    # Masks come last, so that a link swapped in by a running command cannot uncover one.
    mounts.sort(key=lambda mount: (any(is_within(mount[0], x) for x in hidden), mount[0]))
    words += [word for _, mount in mounts for word in mount]
    return words + [word for path in sealed for word in ("--remount-ro", path)]


def _temporary(access: Access) -> Iterator[Mount]:
    temp = access.temp
    assert temp
    yield TMPDIR, ["--bind", temp.tmpdir, TMPDIR]
    if access.own_tmp and access.mode(TMP) == "hidden":
        yield TMP, ["--bind", temp.tmp, TMP]
        above_rules = {f"{TMP}/{name}" for name in access.shown_in_tmp} - access.rules.keys()
        yield from ((path, ["--tmpfs", path]) for path in above_rules if os.path.isdir(path))
    elif access.own_tmp:
        yield TMP, ["--bind", temp.tmp, TMP, "--ro-bind", TMP, HOST_TMP]
        for name in access.shown_in_tmp:
            path, twin = f"{TMP}/{name}", f"{HOST_TMP}/{name}"
            # It is seen only in its own place, where its rules apply.
            cover = ["--tmpfs", twin] if os.path.isdir(path) else ["--ro-bind", "/dev/null", twin]
            yield path, [*cover, *["--ro-bind", path, path] * (path not in access.rules)]


def _folders_to_rebuild(
    access: Access, hidden: list[str], overlays: Mapping[str, str]
) -> list[str]:
    """A mask vanishes when the host replaces its file, and cannot cover one that is made later.

    So the home, and any other folder with a hidden file, is shown as a copy that lacks them.
    """
    folders = {os.path.dirname(path) for path in hidden if not os.path.isdir(path)}
    folders.add(os.path.realpath(os.path.expanduser("~")))
    return [
        folder
        for folder in sorted(folders - {"/", TMP})
        if access.mode(folder) == "read"
        and folder not in access.rules
        and os.path.isdir(folder)
        and not any(is_within(folder, real) for real in overlays)
    ]


def exposable(access: Access) -> list[str]:
    """The hidden paths that a command would see if they were made or replaced while it runs."""
    home = os.path.realpath(os.path.expanduser("~"))
    hidden = [path for path, mode in access.rules.items() if mode == "hidden"]
    present = [path for path in hidden if os.access(path, os.F_OK)]
    rebuilt = _folders_to_rebuild(access, present, {})
    covered = [path for path in present if os.path.dirname(path) not in rebuilt]
    # One that the command itself can make holds no secret of the user's.
    absent = [x for x in hidden if x not in present and access.mode(os.path.dirname(x)) != "write"]
    tops = set(os.listdir(home)) if os.path.isdir(home) else set()
    return covered + [x for x in absent if x.removeprefix(f"{home}/").partition("/")[0] in tops]


def _copy_of(folder: str, access: Access) -> list[str]:
    words = ["--tmpfs", folder]
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.is_symlink():
                    words += ["--symlink", os.readlink(entry), entry.path]
                elif entry.path not in access.rules and os.access(entry, os.F_OK):
                    words += ["--ro-bind-try", entry.path, entry.path]
    return words
