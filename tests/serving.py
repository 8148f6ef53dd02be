"""A client of the HTTP API that holds its token."""

from fastapi.testclient import TestClient

from ravel.web.app import create_app
from ravel.web.tokens import Tokens

HERE, TOKEN = "http://127.0.0.1:8420", "0123456789abcdef"


def client(gallery, **options):
    app = create_app(gallery, tokens=Tokens(TOKEN), **options)
    return TestClient(app, HERE, headers={"Authorization": f"Bearer {TOKEN}"})
