import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from protocol import catalog, files, handshake, threads
from protocol.client import DisconnectedError, launch
from protocol.errors import RpcError
from tests.programs import path_with

HELLO = handshake.InitializeParams(client_info=handshake.ClientInfo(name="test", version="1"))


def test_many_tasks_share_one_client(rig):
    sizes, events = {}, []

    async def measure(client, size):
        params = files.FsGetMetadataParams(path=str(rig.write(f"f{size}", "x" * size)))
        sizes[size] = (await client.request(params, files.FsGetMetadataResponse)).size_bytes

    async def listen(client):
        events.append(await anext(client))

    async def main():
        async with launch(rig.command, rig.env) as client:
            await client.request(HELLO, handshake.InitializeResponse)
            with pytest.raises(RpcError, match="Already initialized"):
                await client.request(HELLO, handshake.InitializeResponse)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(listen, client)
                async with anyio.create_task_group() as requests:
                    for size in range(30):
                        requests.start_soon(measure, client, size)
                start = threads.ThreadStartParams(cwd=str(rig.workspace))
                return await client.request(start, threads.ThreadStartResponse)

    opened = anyio.run(main)
    assert sizes == {size: size for size in range(30)}
    assert events[0].params == threads.ThreadStartedNotification(thread=opened.thread)


def test_only_a_null_that_the_caller_gave_clears_a_value(rig):
    thread = rig.thread()
    thread.run("Go.")
    thread.request("thread/metadata/update", gitInfo={"sha": "abc", "branch": "main"})
    rig.server.close()

    async def main():
        async with launch(rig.command, rig.env) as client:
            await client.request(HELLO, handshake.InitializeResponse)
            update = catalog.ThreadMetadataUpdateParams(thread_id=thread.id, git_info={"sha": None})
            return await client.request(update, catalog.ThreadMetadataUpdateResponse)

    assert anyio.run(main).thread.git_info == threads.GitInfo(branch="main")


@pytest.mark.parametrize(
    ("program", "cause"), [("input()", "closed"), ("input(); print(7)", "stray")]
)
def test_a_server_that_goes_wrong_is_an_error_not_a_hang(program, cause):
    async def main():
        async with launch([sys.executable, "-c", program]) as client:
            await client.request(HELLO, handshake.InitializeResponse)

    with pytest.raises(DisconnectedError, match=cause):
        anyio.run(main)


def test_the_example_in_the_docs_runs(rig):
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    example = page.split("```python\n")[1].split("```")[0]
    env = rig.env | {"PATH": path_with(Path(sys.executable).parent)}
    command = [sys.executable, "-c", example]
    assert subprocess.check_output(command, cwd=rig.workspace, env=env, text=True) == "Done."
