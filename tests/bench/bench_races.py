"""The long races: nothing that a typist or another process writes may be lost to a patch."""

from harness.races import append, race_typist, race_writer, save_by_rename


def report(bench, what, tally):
    bench.report(f"{what}: lost of {tally.made:,} ({tally.applied:,} patches applied, "
                 f"{tally.rejected:,} rejected)", tally.lost, "", at_most=0)


def run(bench):
    for seed, on_stale in enumerate(("reject", "merge")):
        with bench.serve({"edits": {"onStale": on_stale}}) as server:
            report(bench, f"keystrokes, {on_stale}", race_typist(server, 5000, seed))
    for what, write in (("appends", append), ("saves by rename", save_by_rename)):
        with bench.serve({"edits": {"onStale": "merge"}}) as server:
            report(bench, what, race_writer(server, write, 5000, seed=1))
