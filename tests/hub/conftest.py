import socket
import string
import threading

import pytest

from flaxtok.hub import check
from flaxtok.hub.save import save_model
from flaxtok.tokenizer.tokenizer import Tokenizer
from tests.data.loopback import move_hub
from tests.hub.models import random_model
from tests.hub.stand_in import TOKEN, StandInHub


@pytest.fixture(scope="session")
def tokenizer(tmp_path_factory):
    letters = string.ascii_lowercase + "ابتثجحخدذرزسشصضطظعغفقكلمنهوية"
    words = ["the", "cat", "sat", "##ing", "walk", "كتاب"]
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    path = tmp_path_factory.mktemp("vocabulary") / "vocab.txt"
    entries = [*specials, *(f"##{letter}" for letter in letters), *letters, *words]
    path.write_text("\n".join(entries), encoding="utf-8")
    return Tokenizer.load(path)


@pytest.fixture
def model(tokenizer):
    return random_model(tokenizer)


@pytest.fixture
def saved(model, tmp_path):
    save_model(model, tmp_path / "saved")
    return tmp_path / "saved"


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setattr(check, "_has_torch", lambda: False)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The real client, logged in to a stand-in, with every other address out of its reach."""
    from huggingface_hub import constants
    from huggingface_hub.utils import _http

    server = StandInHub()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    look_up = socket.getaddrinfo

    def look_up_only_the_stand_in(host, port, *arguments, **options):
        assert (host, port) == server.server_address
        return look_up(host, port, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_only_the_stand_in)
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    for name, value in {
        "HUGGINGFACE_CO_URL_TEMPLATE": template,
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_OFFLINE": False,
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_TOKEN_PATH": str(tmp_path / "no-token"),
    }.items():
        monkeypatch.setattr(constants, name, value)
    move_hub(monkeypatch, server.url)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
    monkeypatch.setattr(_http.time, "sleep", lambda seconds: None)
    _http.close_session()
    yield server
    _http.close_session()
    server.shutdown()
    server.server_close()
