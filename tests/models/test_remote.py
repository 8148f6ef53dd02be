import json
import socket
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from doubles import WordEncoder

from ravel import RavelError
from ravel.dialogue import Memory
from ravel.evaluation.runner import Settings, evaluate
from ravel.models.llm import remote
from ravel.models.llm.chat import Message, Request, Sampling
from ravel.models.llm.options import ModelOptions
from ravel.models.llm.remote import RemoteModel
from ravel.models.weights import locate
from ravel.roles import Role

KEY = "key-that-must-not-leak"
QUESTION = "What colour is the coat?"


class Handler(BaseHTTPRequestHandler):
    """Fails as the server's `script` says, then answers."""

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.calls.append((time.monotonic(), self.headers["Authorization"], body))
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
            step = server.script.pop(0) if server.script else 200
        time.sleep(1 if step == "stall" else 0.02)
        with server.lock:
            server.busy -= 1
        usage = {"prompt_tokens": 1000, "completion_tokens": 10}
        reply = {"choices": [{"message": {"content": QUESTION}}], "usage": usage}
        if isinstance(step, tuple):
            reply["choices"], step = [{"message": step[0], "finish_reason": step[1]}], 200
        content = {200: reply, "rubbish": [1]}.get(step, {"error": self.headers["Authorization"]})
        server.headers = self.headers
        if step != "stall":
            self.send_response(step if isinstance(step, int) else 200)
            self.send_header("Retry-After", {429: "1.2", 529: "600"}.get(step, "0.01"))
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("RAVEL_API_KEY", KEY)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(script=[], calls=[], busy=0, busiest=0, lock=threading.Lock())
        server.url = f"http://127.0.0.1:{server.server_port}/{uuid.uuid4()}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def ask(server, count=1, **options):
    requests = [Request((Message("user", ("hello",)),), seed) for seed in range(count)]
    return RemoteModel("m", server.url, **options).complete(requests, Sampling(9))


def test_it_retries_and_waits_as_it_is_told(server):
    server.script = [429, 500, "stall"]
    assert ask(server, timeout=0.5) == [QUESTION]
    assert len(server.calls) == 4
    assert server.calls[1][0] - server.calls[0][0] >= 1.2


def test_concurrency_is_bounded_and_replies_are_cached(server):
    assert ask(server, 12, concurrency=3) == ask(server, 12) == [QUESTION] * 12
    assert len(server.calls) == 12 and server.busiest <= 3


@pytest.mark.parametrize(
    ("script", "cause"),
    [([401], "401"), ([503] * 3, "503"), (["rubbish"], "not a chat completion")],
)
def test_a_failure_is_one_error_without_the_key(server, script, cause):
    server.script = script
    with pytest.raises(RavelError, match=cause) as failure:
        ask(server, retries=2)
    assert KEY not in str(failure.value)


@pytest.mark.parametrize(
    ("message", "ending", "cause"),
    [
        ({"content": " "}, "stop", "empty"),
        ({"content": None, "refusal": "I cannot."}, "stop", "refused.*I cannot"),
        ({"content": "He is"}, "content_filter", "content filter"),
        ({"content": "What colour is"}, "length", "cut off"),
        ({"content": "<think>Well. First,"}, "length", "cut off"),
    ],
)
def test_no_answer_is_an_error_and_is_not_cached(server, message, ending, cause):
    server.script = [(message, ending)]
    with pytest.raises(RavelError, match=cause):
        ask(server)
    assert ask(server) == [QUESTION]


@pytest.mark.parametrize(
    ("text", "ending"),
    [("<think>Red?</think>\nBlue.", "stop"), ("Red?</think>Blue.", "stop"), ("Blue. Or", "length")],
)
def test_thinking_and_half_a_sentence_are_left_out(server, text, ending):
    server.script = [({"content": text}, ending)]
    assert ask(server) == ask(server) == ["Blue."]


def test_a_long_pause_is_sat_out(server, monkeypatch):
    monkeypatch.setattr(remote, "sleep", (waits := []).append)
    server.script = [529]
    assert (ask(server), waits) == ([QUESTION], [600])


def test_fields_are_added_and_dropped(server):
    given = {"add_fields": '{"top_k": 20}', "drop_fields": "seed, temperature"}
    model = ModelOptions(model="m", url=server.url, **given).open()
    model.complete([Request((Message("user", ("hello",)),))], Sampling(9))
    assert server.calls[0][2].keys() == {"model", "messages", "top_p", "max_tokens", "top_k"}


def test_openais_key_goes_to_no_other_server(server, monkeypatch):
    monkeypatch.delenv("RAVEL_API_KEY")
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    ask(server)
    assert KEY not in str(server.headers)


def test_the_api_questioner_has_the_papers_settings_and_leaks_no_key(server, drawn, tmp_path):
    options = {"model": "m", "url": server.url, "prompt_price": 2}
    settings = Settings(
        dataset=drawn, questioner="api", questioner_options=options, limit=2, rounds=1
    )
    metrics = evaluate(settings, tmp_path, encoder=WordEncoder())
    assert (metrics["requests"], metrics["dollars"]) == (2, 0.004)
    _, authorization, body = server.calls[0]
    assert authorization == f"Bearer {KEY}"
    assert (body["temperature"], body["top_p"], body["max_tokens"]) == (1, 0.5, 100)
    assert [part["type"] for part in body["messages"][1]["content"]].count("image_url") == 4
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.real
def test_against_transformers_serve():
    model = str(locate("HuggingFaceTB/SmolLM2-135M-Instruct"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", "--host", "127.0.0.1"]
    with subprocess.Popen([*command, "--port", str(port)]) as serving:
        try:
            options = {"model": model, "url": f"http://127.0.0.1:{port}/v1", "retries": 20}
            witness = Role("witness", "llm", options | {"max_tokens": 24}).build()
            (answer,) = witness.answer([Memory("I saw a man in a green coat.")], [QUESTION])
        finally:
            serving.kill()
    assert "coat" in answer.lower() or "green" in answer.lower()
