"""Each story, played against this build, still says all that it said to each earlier release."""

import json
from pathlib import Path

import pytest
from matching import NUMBER, TEXT, differences
from stage import Stage
from stories import STORIES

RECORDINGS = sorted(Path(__file__).parent.glob("release-*/traffic/*.jsonl"))


def test_each_story_has_a_recording():
    assert {path.stem for path in RECORDINGS} == set(STORIES)


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_the_traffic_of_a_release_still_holds(binary, scratch, require_program, recording):
    # The events name the backend and its guarantees.
    require_program("bwrap")
    recorded = {}
    for channel, note in map(json.loads, recording.read_text().splitlines()):
        recorded.setdefault(channel, []).append(note)
    assert recorded
    with Stage(binary, scratch) as stage:
        STORIES[recording.stem](stage)
    found = differences(stage.notes(), recorded)
    assert not found, "\n".join(found)


def schema(required=(), **properties):
    return {"inputSchema": {"type": "object", "required": required, "properties": properties}}


@pytest.mark.parametrize("old, grown, broken", [
    ({"a": 1}, {"a": 1, "b": 2}, {"b": 1}),
    ([1, 2], [0, 1, 3, 2], [2, 1]),
    ([1, 1], [1, 1, 1], [1]),
    ({"files": [{}]}, {"files": [{"a": 1}]}, {"files": [{}, {}]}),
    (True, True, 1),
    (TEXT, "Other words.", None),
    (NUMBER, 7, "7"),
    (schema(["a"]), schema(), schema(["a", "b"])),
    (schema(a={}), schema(a={}, b={}), schema(b={})),
    (schema(a={"type": ["string", "null"]}), schema(a={"type": "string"}),
     schema(a={"type": "null"})),
    (schema(a={"enum": [1, 2]}), schema(a={"enum": [1, 2, 3]}), schema(a={"enum": [1]})),
    (schema(a={"maximum": 5}), schema(a={"maximum": 6}), schema(a={"maximum": 4})),
])
def test_a_message_may_grow_but_not_change(old, grown, broken):
    assert not differences(grown, old)
    assert differences(broken, old)
