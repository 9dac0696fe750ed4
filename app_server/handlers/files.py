"""`fs/*` and `fuzzyFileSearch`. The work is done in a thread, so a slow disk delays no turn."""

import base64
import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import anyio

from app_server.handlers.config import folder_of
from app_server.handlers.request import Request, Route
from app_server.workspace.files import Change, Content, StaleError, read_content, write_changes
from protocol import files as wire
from protocol.errors import INVALID_PARAMS, RpcError

T = TypeVar("T")


async def fuzzy_file_search(
    request: Request, params: wire.FuzzyFileSearchParams
) -> wire.FuzzyFileSearchResponse:
    roots = [str(folder_of(root)) for root in params.roots]
    files = []
    with request.client.searches.superseding(params.cancellation_token):
        files = await request.server.file_search.search(roots, params.query)
    return wire.FuzzyFileSearchResponse(files=files)


async def fs_read_file(request: Request, params: wire.FsReadFileParams) -> wire.FsReadFileResponse:
    def read(path: Path) -> str:
        content = _regular_file(Path(os.path.realpath(path)))
        if content is None:
            raise _os_error(errno.ENOENT)
        return base64.b64encode(content.data).decode()

    return wire.FsReadFileResponse(data_base64=await _on_disk(read, params.path))


async def fs_write_file(
    request: Request, params: wire.FsWriteFileParams
) -> wire.FsWriteFileResponse:
    try:
        data = base64.b64decode(params.data_base64, validate=True)
    except ValueError:
        raise RpcError("Invalid params: `dataBase64` is not base64", INVALID_PARAMS) from None

    def write(path: Path) -> None:
        real = Path(os.path.realpath(path))
        before = _regular_file(real)
        try:
            write_changes([Change(real, before, Content(data, before.mode if before else None))])
        except StaleError:
            raise _os_error(errno.EBUSY) from None

    await _on_disk(write, params.path)
    return wire.FsWriteFileResponse()


async def fs_create_directory(
    request: Request, params: wire.FsCreateDirectoryParams
) -> wire.FsCreateDirectoryResponse:
    recursive = params.recursive is not False
    await _on_disk(lambda path: path.mkdir(parents=recursive, exist_ok=recursive), params.path)
    return wire.FsCreateDirectoryResponse()


async def fs_get_metadata(
    request: Request, params: wire.FsGetMetadataParams
) -> wire.FsGetMetadataResponse:
    def describe(path: Path) -> wire.FsGetMetadataResponse:
        status = path.stat() if path.exists() else path.lstat()
        return wire.FsGetMetadataResponse(
            is_directory=stat.S_ISDIR(status.st_mode),
            is_file=stat.S_ISREG(status.st_mode),
            is_symlink=path.is_symlink(),
            size_bytes=status.st_size,
            created_at_ms=int(getattr(status, "st_birthtime", 0) * 1000),
            modified_at_ms=status.st_mtime_ns // 1_000_000,
        )

    return await _on_disk(describe, params.path)


async def fs_read_directory(
    request: Request, params: wire.FsReadDirectoryParams
) -> wire.FsReadDirectoryResponse:
    def entries(folder: Path) -> list[wire.FsReadDirectoryEntry]:
        return [
            wire.FsReadDirectoryEntry(
                file_name=name,
                is_directory=os.path.isdir(folder / name),
                is_file=os.path.isfile(folder / name),
            )
            for name in sorted(os.listdir(folder))
        ]

    return wire.FsReadDirectoryResponse(entries=await _on_disk(entries, params.path))


async def fs_remove(request: Request, params: wire.FsRemoveParams) -> wire.FsRemoveResponse:
    def remove(path: Path) -> None:
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=params.force is not False)
        elif params.recursive is False:
            path.rmdir()
        elif path.name in ("", ".."):  # As rm does: such a path is more often a slip than meant.
            raise _os_error(errno.EINVAL)
        else:
            shutil.rmtree(path)

    await _on_disk(remove, params.path)
    return wire.FsRemoveResponse()


async def fs_copy(request: Request, params: wire.FsCopyParams) -> wire.FsCopyResponse:
    destination = Path(params.destination_path)

    def copy(source: Path) -> None:
        if source.is_symlink() or source.is_file():
            shutil.copyfile(source, destination, follow_symlinks=False)
            shutil.copymode(source, destination, follow_symlinks=False)
        elif not stat.S_ISDIR(source.stat().st_mode):
            raise OSError("Not a regular file")
        elif not params.recursive:
            raise OSError("Copying a folder needs `recursive`")
        elif Path(os.path.realpath(destination)).is_relative_to(source.resolve()):
            raise OSError("A folder cannot be copied into itself")
        else:
            shutil.copytree(source, destination, symlinks=True, dirs_exist_ok=True)

    await _on_disk(copy, params.source_path)
    return wire.FsCopyResponse()


async def fs_watch(request: Request, params: wire.FsWatchParams) -> wire.FsWatchResponse:
    with _explained(params.path):
        await request.client.watches.add(params.watch_id, Path(params.path))
    return wire.FsWatchResponse(path=params.path)


async def fs_unwatch(request: Request, params: wire.FsUnwatchParams) -> wire.FsUnwatchResponse:
    request.client.watches.remove(params.watch_id)
    return wire.FsUnwatchResponse()


async def _on_disk(action: Callable[[Path], T], path: str) -> T:
    with _explained(path):
        return await anyio.to_thread.run_sync(action, Path(path))


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RpcError(f"{error.filename or path}: {error.strerror or error}") from None


def _regular_file(real: Path) -> Content | None:
    content = read_content(real)
    if content and not content.is_file:
        raise _os_error(errno.EISDIR if content.is_folder else errno.ELOOP)
    return content


def _os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


ROUTES: list[Route[Any]] = [
    Route("fs/readFile", wire.FsReadFileParams, fs_read_file),
    Route("fs/writeFile", wire.FsWriteFileParams, fs_write_file),
    Route("fs/createDirectory", wire.FsCreateDirectoryParams, fs_create_directory),
    Route("fs/getMetadata", wire.FsGetMetadataParams, fs_get_metadata),
    Route("fs/readDirectory", wire.FsReadDirectoryParams, fs_read_directory),
    Route("fs/remove", wire.FsRemoveParams, fs_remove),
    Route("fs/copy", wire.FsCopyParams, fs_copy),
    Route("fs/watch", wire.FsWatchParams, fs_watch),
    Route("fs/unwatch", wire.FsUnwatchParams, fs_unwatch),
    Route("fuzzyFileSearch", wire.FuzzyFileSearchParams, fuzzy_file_search),
]
