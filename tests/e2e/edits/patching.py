"""Short ways to say what the tests of the file tools say most."""

import hashlib


def sha(data):
    return hashlib.sha256(data if isinstance(data, bytes) else data.encode()).hexdigest()


def put(server, name, data):
    path = server.root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def tree(root):
    """Every file's bytes, and None for each folder."""
    return {str(path.relative_to(root)): None if path.is_dir() else path.read_bytes()
            for path in root.rglob("*")}


def state(server, name):
    """(digest, source, dirty)"""
    result = server.request("document/digest", {"uri": (server.root / name).as_uri()})
    return result["digest"], result["source"], result["dirty"]


def entry(server, name, old=None, new=None, **more):
    """One of `files`, made against the file as it is now."""
    edits = {} if old is None else {"edits": [{"old": old, "new": new}]}
    return {"path": name, "digest": state(server, name)[0], **edits, **more}


def patch(server, *entries):
    return server.call("apply_patch", files=list(entries))


def edit(server, name, old, new):
    """Must succeed."""
    result = patch(server, entry(server, name, old, new))
    assert result["ok"], result
    return result


def code(result):
    return "ok" if result["ok"] else result["error"]["code"]
