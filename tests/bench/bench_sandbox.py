"""What hidden files and unsaved buffers add to a command, and how fast output is redacted."""

import secrets

from bench_command import small_workspace
from measure import command, median_ms

SETTINGS = {"sandbox": {"backend": "bubblewrap"}}
RUNS = 30


def cost_of_true(bench, hidden=0, unsaved=0):
    root = small_workspace(bench)
    for number in range(hidden):
        (root / f"service{number}").mkdir()
        (root / f"service{number}/.env").write_text(f"TOKEN={secrets.token_hex(16)}\n")
    with bench.serve(SETTINGS, root) as server:
        for number in range(unsaved):
            (root / f"{number}.c").write_text("int a;\n")
            server.editor.type(server.editor.open(f"{number}.c"), "int b;\n")
        for _ in range(2):
            command(server, "true")
        return median_ms(lambda: command(server, "true"), RUNS)


def output_rate(bench):
    root = small_workspace(bench)
    (root / ".env").write_text("".join(f"TOKEN_{n}={secrets.token_hex(16)}\n" for n in range(1000)))
    megabytes = 200
    flood = f"yes 'test_parser.py::test_case PASSED in 0.02s [ 42%]' | head -c {megabytes}M"
    with bench.serve(SETTINGS, root) as server:
        command(server, "true")
        return megabytes * 1000 / median_ms(lambda: command(server, flood), 3)


def ignored_folders(bench, name):
    root = small_workspace(bench)
    (root / ".gitignore").write_text(name)
    for number in range(10_000):
        (root / name / str(number // 100) / str(number)).mkdir(parents=True)
    with bench.serve(SETTINGS, root) as server:
        command(server, "true")
        bench.report(f"run_command of true, 10,000 folders in {name}",
                     median_ms(lambda: command(server, "true"), RUNS), "ms")
        bench.report("inotify watches", server.inotify_watches(), "", at_most=4200)


def run(bench):
    plain = cost_of_true(bench)
    bench.report("run_command of true", plain, "ms")
    bench.report("with 200 unsaved buffers", cost_of_true(bench, unsaved=200) / plain, "times",
                 at_most=3)
    for hidden in (100, 1000, 3000):
        bench.report(f"with {hidden:,} hidden files", cost_of_true(bench, hidden) / plain, "times",
                     at_most=3 if hidden <= 1000 else None)
    bench.report("a command's output, with 1,000 values to redact", output_rate(bench), "MB/s",
                 at_least=200)
    ignored_folders(bench, "node_modules")
    ignored_folders(bench, "out")
