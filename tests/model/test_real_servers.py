"""A tool-using turn on real llama.cpp and real Ollama, with the starter model."""

import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest

from protocol.conformance.expect import eventually
from tests import programs
from tests.embedded import starter_gguf, use_embedded
from tests.model.real import assert_second_request_was_cached, read_the_note

pytestmark = pytest.mark.big

# Granite's chat format, in the template language from which Ollama learns how tools are called.
# `top_k 1` makes it greedy: on the Responses route, a Modelfile's temperature of 0 does not.
MODELFILE = '''
TEMPLATE """<|start_of_role|>system<|end_of_role|>{{ .System }}
{{- if .Tools }}

You can call these tools:
<tools>
{{- range .Tools }}
{{ json . }}
{{- end }}
</tools>

To call one, write its name and arguments as JSON inside <tool_call></tool_call> tags:
<tool_call>
{"name": "<function-name>", "arguments": {"<parameter>": "<value>"}}
</tool_call>
{{- end }}<|end_of_text|>
{{ range .Messages }}
{{- if eq .Role "assistant" }}<|start_of_role|>assistant<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ json .Function.Arguments }}}
</tool_call>
{{- end }}{{ end }}<|end_of_text|>
{{ else if eq .Role "tool" }}<|start_of_role|>user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response><|end_of_text|>
{{ else if eq .Role "user" }}<|start_of_role|>user<|end_of_role|>{{ .Content }}<|end_of_text|>
{{ end }}
{{- end }}<|start_of_role|>assistant<|end_of_role|>"""
PARAMETER top_k 1
PARAMETER repeat_penalty 1
PARAMETER num_thread 1
PARAMETER num_predict 200
'''


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, env, ready_url):
    def ready():
        assert process.poll() is None, f"{command[0]} has ended"
        with suppress(httpx.HTTPError):
            return httpx.get(ready_url, trust_env=False).is_success

    with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL) as process:
        try:
            eventually(ready, "the model server to answer")
            yield
        finally:
            process.terminate()


def test_llama_server(rig, treadle, port):
    server = programs.conda("llama", "llama.cpp=*=cpu*") / "llama-server"
    options = f"--host 127.0.0.1 --port {port} -c 8192 -np 1 -t 1 --temp 0 -n 200 --api-key key"
    url = f"http://127.0.0.1:{port}"
    rig.env["LLAMA_KEY"] = "key"
    provider = {"base_url": f"{url}/v1", "env_key": "LLAMA_KEY"}
    rig.configure(model=None, model_provider="llama", model_providers={"llama": provider})
    with serving([server, "-m", starter_gguf(), *options.split()], rig.env, f"{url}/health"):
        usages, _ = read_the_note(rig, treadle)
    assert usages[0]["modelContextWindow"] == 8192
    assert_second_request_was_cached(usages)


@pytest.mark.parametrize("wire", ["chat", "anthropic"])
def test_the_other_wires_on_the_embedded_server(rig, treadle, wire):
    use_embedded(rig)
    rig.configure(model_providers={"embedded": {"wire_api": wire}})
    usages, _ = read_the_note(rig, treadle)
    assert_second_request_was_cached(usages)


def test_ollama(rig, treadle, port):
    ollama = programs.conda("ollama", "ollama=*=cpu*") / "ollama"
    modelfile = rig.write(rig.outside / "Modelfile", f"FROM {starter_gguf()}{MODELFILE}")
    host = f"127.0.0.1:{port}"
    env = rig.env | {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": "6144"}
    rig.env["CODEX_OSS_BASE_URL"] = f"http://{host}/v1"
    rig.configure(model=None, model_provider=None, model_reasoning_effort="high")
    with serving([ollama, "serve"], env, f"http://{host}"):
        create = [ollama, "create", "granite:350m", "-f", modelfile]
        subprocess.run(create, env=env, check=True, stderr=subprocess.DEVNULL)
        usages, _ = read_the_note(rig, treadle, "--oss")
    assert usages[0]["modelContextWindow"] == 6144
