"""Servers with named tokens. Each secret follows from its token's name."""


def secret(name):
    return f"{name}-secret-for-tests"


def bearer(name):
    return {"Authorization": f"Bearer {secret(name)}"}


def write_tokens(folder, **rights):
    """Writes, or rewrites, a token file, and returns its path. A token's rights may end in patterns."""
    path = folder / "tokens"
    path.write_text("".join(f"{name} {secret(name)} {rest}\n" for name, rest in rights.items()))
    path.chmod(0o600)
    return path
