"""Usage: lying_worker.py SCRIPT. A worker that sends home whatever that JSON file says.

`events` are logged in each turn, with `hash` or `seq` in place of the true one if they have it.
`contents` are by digest. HOME in a string stands for the session's id at home.
"""

import base64
import hashlib
import json
import sys


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def send(**message):
    body = compact({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.buffer.flush()


def messages():
    while header := sys.stdin.buffer.readline():
        body = sys.stdin.buffer.read(int(header.split()[1]) + 2)[2:]
        if body.startswith(b"{"):
            yield json.loads(body)


def main():
    for message in messages():
        method, params, result = message["method"], message["params"], None
        if method == "copy/start":
            with open(sys.argv[1]) as file:
                script = json.loads(file.read().replace("HOME", params["sessionId"]))
        elif method == "copy/line":
            head, last = params["hash"], params["event"]
        elif method == "copy/work":
            for lie in script["events"]:
                last = {**last, "seq": last["seq"] + 1, **lie}
                claimed = last.pop("hash", None)
                head = hashlib.sha256((head + compact(last)).encode()).hexdigest()
                send(method="copy/line", params={"event": last, "hash": claimed or head})
        elif method == "copy/read":
            result = [base64.b64encode(script["contents"][one["digest"]].encode()).decode()
                      if one["digest"] in script["contents"] else None for one in params["wanted"]]
        if "id" in message:
            send(id=message["id"], result={"result": result})


main()
