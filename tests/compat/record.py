"""Usage: record.py BINARY FOLDER [NAME...], with scripts/ on PYTHONPATH.

Records a release's traffic and stored data in FOLDER, such as tests/compat/release-2. It adds only
what FOLDER lacks, so an earlier recording is never changed. Names choose the stories and scenes.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import stored
from matching import loosen
from stage import Stage
from stories import STORIES


@contextlib.contextmanager
def new_scratch():
    with tempfile.TemporaryDirectory(prefix="ls-") as scratch:
        yield Path(scratch).resolve()


def record_traffic(binary, story, file):
    with new_scratch() as scratch, Stage(binary, scratch) as stage:
        story(stage)
    lines = []
    for channel, notes in sorted(stage.notes().items()):
        for note in notes:
            line = json.dumps([channel, loosen(note)]) + "\n"
            # How often a note that is marked `once` comes is up to the server.
            if "once" not in note or line not in lines:
                lines.append(line)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(lines))


def record_stored(binary, scene, folder):
    with new_scratch() as scratch:
        with Stage(binary, scratch) as stage:
            stage.isolate()
            scene(stage)
        stored.save(scratch, folder)


def record(binary, folder, names):
    for name, story in STORIES.items():
        if name in names and not (file := folder / "traffic" / f"{name}.jsonl").exists():
            record_traffic(binary, story, file)
    for name, scene in stored.SCENES.items():
        if name in names and not (target := folder / "stored" / name).exists():
            record_stored(binary, scene, target)


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve(), Path(sys.argv[2]),
           sys.argv[3:] or [*STORIES, *stored.SCENES])
