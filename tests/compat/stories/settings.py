"""Every key of the user's, the project's and the team's settings, as `lockstep doctor` reads it."""

import json

PROGRAM = {"enabled": False, "command": "true", "args": ["-x"], "env": {"A": "b"}, "cwd": ".",
           "timeout": 5, "startTimeout": 6, "permissions": {
               "workspace": "read", "read": ["~/in"], "write": ["~/out"],
               "network": ["example.com"], "hostPorts": [5432]}}
PROJECT = {"mode": "ask", "maxSteps": 500, "sandbox": {"sensitive": ["*.secret"]},
           "rules": [{"tool": "run_command", "match": "git push*", "decision": "deny"}]}


def user_settings(url):
    provider = {"api": "openai-chat", "baseUrl": url, "apiKeyEnv": "MY_KEY", "maxRetries": 1,
                "contextWindow": 32768, "maxOutputTokens": 1024, "headers": {"X-Team": "a"},
                "extraBody": {"temperature": 0}, "stallTimeout": 30}
    return {
        "$schema": "settings.schema.json", "format": 1, "model": "scripted/model", "mode": "auto",
        "keyProxy": False, "maxSteps": 50, "edits": {"onStale": "merge", "editorTimeout": 2.5},
        "providers": {"scripted": provider, "other": {
            "api": "anthropic", "baseUrl": url, "apiKeyCommand": "echo fake-other-key",
            "httpProxy": url.removesuffix("/v1"), "caFile": "~/authorities.pem"}},
        "rules": [{"tool": "run_command", "match": "make*", "decision": "allow"}],
        "checkpoints": {"maxStoreMb": 10, "maxFileMb": 1},
        "sandbox": {
            "backend": ["bubblewrap", "landlock"], "read": ["~/in"], "write": ["~/out"],
            "sensitive": ["*.private"], "passEnv": ["NPM_TOKEN"],
            "network": ["a.example.com:443", "example.org"],
            "docker": {"command": "podman", "image": "debian", "setupCommands": ["true"],
                       "workDir": "/src", "env": {"A": "b"}, "memoryMb": 64, "cpus": 0.5,
                       "runtime": "runc", "publishPorts": [3000]}},
        "mcpServers": {"local": PROGRAM, "remote": {
            "enabled": False, "type": "http", "url": url, "headers": {"A": "b"}}},
        "extensions": {"gate": {**PROGRAM, "hooks": ["tool_call"], "overrides": ["search"],
                                "options": {"level": 2}}}}


def team_policy(url):
    return {"format": 1, "allowedBackends": ["bubblewrap"], "allowedProviders": [url],
            "allowedHosts": ["*.example.com"], "allowedModes": ["ask", "plan"], "mcp": False,
            "extensions": False, "packages": False,
            "rules": [{"tool": "run_command", "match": "rm *", "decision": "deny"}]}


def as_people_save_it(settings):
    return f"\ufeff// A comment.\r\n{json.dumps(settings)[:-1]},\r\n}}"


def note_doctor(stage, when):
    done = stage.cli("doctor", "--json")
    report = json.loads(done.stdout)
    stage.note(when, code=done.returncode,
               members={name: type(value).__name__ for name, value in report.items()},
               verbatim={one["key"]: one for one in report["settings"]})


def story(stage):
    user, team = user_settings(stage.provider.url), team_policy(stage.provider.url)
    stage.note("files", verbatim={"user": user, "project": PROJECT, "team": team})
    stage.configure(as_people_save_it(user))
    stage.write({".lockstep/config.json": as_people_save_it(PROJECT)})
    stage.write({"home/in/file": "", "home/out/file": ""}, stage.scratch)
    stage.env["MY_KEY"] = "fake-key-0123456789"
    stage.isolate()
    note_doctor(stage, "untrusted project")
    stage.cli("trust", "--yes")
    note_doctor(stage, "trusted project")

    stage.isolate(as_people_save_it(team))
    note_doctor(stage, "team policy")
    server = stage.serve(rootUri="file:///scratch/project")
    server.refused("session/new", mode="auto")
    for command in ("rm a", "git push"):
        server.call("run_command", command=command)
    server.call("run_command", command="true", permissions={"network": True})
    server.call("read_file", path="a.secret")
