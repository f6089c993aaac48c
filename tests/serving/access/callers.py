"""A credential of every kind, and the settings that accept them."""

import time

import jwt

SECRET = "a secret of more than thirty-two characters"
KEYS = {name: f"the key called {name}" for name in ("all", "read", "write", "admin")}
SETTINGS = {
    "auth.api_key": KEYS["all"],
    "auth.read_keys": {"reader": KEYS["read"]},
    "auth.write_keys": {"writer": KEYS["write"]},
    "auth.admin_keys": {"operator": KEYS["admin"]},
    "auth.jwt_key": SECRET,
    "commands.settle_seconds": 0,
}


def token(subject, key=SECRET, algorithm="HS256", **claims):
    claims = {"sub": subject, "exp": time.time() + 3_600} | claims
    return jwt.encode({k: it for k, it in claims.items() if it is not None}, key, algorithm)


def acting(api, credential):
    api.http.headers["Authorization"] = f"Bearer {KEYS.get(credential, credential)}"
    return api
