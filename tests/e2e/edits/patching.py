"""Short ways to say what the tests of the file tools say most."""

import hashlib

from harness.provider import Call

LINES = "".join(f"line {number}\n" for number in range(30))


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


def reading(name):
    return Call("read_file", {"path": name})


def editing(name, old, new, **more):
    """A model's patch, with no digest unless one is given."""
    return Call("apply_patch", {"files": [
        {"path": name, "edits": [{"old": old, "new": new}], **more}]})


def writing(name, content):
    return Call("apply_patch", {"files": [{"path": name, "content": content}]})


def meanwhile(server, action, answer):
    """A step before which the user does something, of which the server has heard."""
    def step(_):
        action()
        server.request("tool/list")
        return answer
    return step


def play(server, provider, *steps, **params):
    """Runs a turn of these steps, and returns the results of its calls."""
    provider.add(*steps, "Done.")
    turn = server.start_turn("Go", **params)
    assert server.finish(turn)["reason"] == "completed"
    return [event["data"]["result"] for event in server.events("tool.finished")
            if event["turnId"] == turn]


def outcomes(server, provider, *steps, **params):
    return [code(result) for result in play(server, provider, *steps, **params)]
