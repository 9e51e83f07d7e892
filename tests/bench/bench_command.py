"""What `run_command` of `true` costs beside bubblewrap alone, the two taking turns."""

import shutil
import statistics
import subprocess

from measure import command, timed

RUNS = 200


def small_workspace(bench):
    root = bench.folder()
    subprocess.run(["git", "init", "-q", root], check=True)
    (root / "main.c").write_text("int main(void) { return 0; }\n")
    (root / ".env").write_text("FAKE=1\n")
    return root


def compare(bench, name, root):
    bare = [shutil.which("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev",
            "--proc", "/proc", "true"]
    with bench.serve({"sandbox": {"backend": "bubblewrap"}}, root) as server:
        command(server, "true")
        pairs = [(timed(lambda: command(server, "true")),
                  timed(lambda: subprocess.run(bare, check=True))) for _ in range(RUNS)]
    ours, theirs = map(statistics.median, zip(*pairs))
    bench.report(f"run_command of true, {name}", ours, "ms")
    bench.report("bare bwrap --unshare-all, in the same run", theirs, "ms")
    bench.report("ratio", ours / theirs, "times", at_most=2)


def run(bench):
    compare(bench, "small workspace", small_workspace(bench))
    compare(bench, "100,000 files", bench.large_workspace())
