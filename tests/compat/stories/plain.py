"""An editor with no plugin: code actions, commands, progress and dialogs."""

from harness.provider import STALL, Call

from .native import FIRST_LINE, replace

SOURCE = "// ai: shout\nword\n"
WARNING = 2


class PlainEditor:
    def __init__(self, stage, capabilities):
        self.stage = stage
        self.server = stage.serve({"mode": "ask"}, native=False, capabilities=capabilities)
        self.buffer = self.server.editor.open("a.c")

    def offered(self, name, diagnostics=()):
        """The commands of that name among the code actions. Their arguments are the server's."""
        actions = self.server.start("textDocument/codeAction", {
            "textDocument": {"uri": self.buffer.uri}, "range": FIRST_LINE,
            "context": {"diagnostics": list(diagnostics)}}).wait()
        commands = [one["command"] if "kind" in one else one for one in actions]
        self.stage.note("textDocument/codeAction", actions=[
            {"title": action["title"], "kind": action.get("kind"), "command": command["command"]}
            for action, command in zip(actions, commands)])
        return [one for one in commands if one["command"] == name]

    def run(self, command):
        self.stage.note("workspace/executeCommand", command=command["command"],
                        result=self.server.start("workspace/executeCommand", command).wait())

    def wait_for_message(self, **members):
        self.server.wait_until(lambda: any(members.items() <= one.items()
                                           for one in self.server.received("window/showMessage")))


def story(stage):
    stage.write({"a.c": SOURCE})
    with_dialogs(stage)
    with_code_actions_alone(stage)


def with_dialogs(stage):
    editor = PlainEditor(stage, {
        "window": {"workDoneProgress": True, "showDocument": {"support": True}},
        "textDocument": {"codeAction": {"codeActionLiteralSupport": {}}}})
    server = editor.server
    server.handlers.update({"window/workDoneProgress/create": lambda _: None,
                            "window/showMessageRequest": lambda asked: asked["actions"][0],
                            "window/showDocument": lambda _: {"success": True}})

    def patch_once_progress_shows(_):
        server.wait_until(lambda: server.received("$/progress"))
        return Call("apply_patch", {"files": [replace("a.c", SOURCE, ("word", "WORD"))]}, "patch")

    stage.provider.add(patch_once_progress_shows, "Scripted answer.")
    editor.run(editor.offered("lockstep.prompt")[0])
    editor.wait_for_message(message="Scripted answer.")
    stage.note("buffer", text=editor.buffer.text)
    editor.run(editor.offered("lockstep.undo")[0])
    stage.note("buffer", text=editor.buffer.text)

    shown = len(server.received("window/showDocument"))
    stage.provider.add("A long\nanswer.")
    server.request("workspace/executeCommand", {
        "command": "lockstep.prompt",
        "arguments": [{"text": "Explain.", "uri": editor.buffer.uri}]})
    server.wait_until(lambda: len(server.received("window/showDocument")) > shown)
    server.refused("workspace/executeCommand", command="lockstep.unknown")
    server.close()


def with_code_actions_alone(stage):
    editor = PlainEditor(stage, {})
    server, provider = editor.server, stage.provider
    provider.add(Call("run_command", {"command": "touch made"}, "touch"), STALL)
    asked = len(provider.requests)
    fault = {"range": FIRST_LINE, "message": "Scripted fault"}
    editor.run(editor.offered("lockstep.prompt", [fault])[-1])
    server.wait_until(lambda: server.received("window/showMessageRequest"))
    # The dialog is refused, so a warning points to the code actions.
    editor.wait_for_message(type=WARNING)
    [allow] = [one for one in editor.offered("lockstep.answer")
               if one["arguments"][0].get("decision") == "allow"]
    editor.run(allow)
    provider.wait_for_requests(asked + 2)
    editor.run(editor.offered("lockstep.cancel")[0])
    stage.note_files("made")
