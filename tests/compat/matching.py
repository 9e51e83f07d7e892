"""What a recording keeps of a message, and whether a later message still matches it."""

import re

TEXT, NUMBER = "<text>", "<number>"

#: A story starts its own sentences with this word, so that they are kept where prose is not.
SCRIPTED = "Scripted"
#: Strings that are meant for a person or a model, or that differ on each run.
ANY_TEXT = {"message", "label", "title", "description", "reason", "time", "updatedAt", "hash",
            "head", "sessionId", "turnId", "callId", "toolCallId", "approvalId", "handle", "token",
            "progressToken", "csrfToken", "bootstrap", "commit", "signature", "version", "state"}
ANY_NUMBER = {"seq", "afterSeq", "seenSeq", "keptFromSeq", "repliesAfterSeq", "processId", "port",
              "input", "cached", "output", "cursor", "length"}
#: Advice to the model, which may come and go.
LEFT_OUT = {"note", "notes", "hint"}
#: The values of `reason` that programs act on.
TURN_ENDINGS = {"completed", "cancelled", "error", "limit"}
#: A hunk's id, or a path that holds a session's.
OPAQUE = re.compile(r"[0-9a-f]{12,16}|.*/sessions/[0-9a-f]{16}/.*")
#: Lists that say what happened. One more item in these is a different outcome, not an addition.
OUTCOMES = (".files", ".conflicts", ".changed", ".unsaved", ".uncertain", ".matches", ".declined")


def loosen(value, key=""):
    """Puts wildcards in place of all that a later release may change."""
    if isinstance(value, dict):
        if value.get("type") in ("review.undone", "context.added"):
            value = {**value, "data": {**value["data"], "text": TEXT}}
        if key == "reasons":
            return dict.fromkeys(value, TEXT)
        if "optionId" in value and "name" in value:
            value = {**value, "name": TEXT}
        if value.get("type") == "content":
            value = {**value, "content": {**value["content"], "text": TEXT}}
        return {name: member if name in ("inputSchema", "verbatim") else loosen(member, name)
                for name, member in value.items() if name not in LEFT_OUT}
    if isinstance(value, list):
        return [loosen(item) for item in value]
    if isinstance(value, str) and (key in ANY_TEXT or OPAQUE.fullmatch(value)):
        return value if value.startswith(SCRIPTED) or value in TURN_ENDINGS else TEXT
    return NUMBER if type(value) is int and key in ANY_NUMBER else value


def differences(new, old, place=""):
    """Objects may gain members and most lists may gain items. Lists whatever else differs."""
    if place.endswith(".inputSchema"):
        return list(narrowings(new, old, place))
    if isinstance(old, dict) and isinstance(new, dict):
        return [difference for key, wanted in old.items() for difference in (
            differences(new[key], wanted, f"{place}.{key}") if key in new
            else [f"{place}.{key} is gone"])]
    if isinstance(old, list) and isinstance(new, list):
        if place.endswith(OUTCOMES) and len(new) > len(old):
            return [f"{place} had {len(old)} items and is {new!r:.200}"]
        return list(missing_items(new, old, place))
    if old == TEXT:
        same = isinstance(new, str)
    elif old == NUMBER:
        same = type(new) is int
    else:
        same = new == old and isinstance(new, bool) == isinstance(old, bool)
    return [] if same else [f"{place} was {old!r:.200} and is {new!r:.200}"]


def missing_items(new, old, place):
    """The old items must still be there in order. A missing one is compared with the nearest."""
    start = 0
    for index, wanted in enumerate(old):
        misses = []
        for item in new[start:]:
            if not (miss := differences(item, wanted, f"{place}[{index}]")):
                start += len(misses) + 1
                break
            misses.append(miss)
        else:
            yield from min(misses, key=len, default=[f"{place}[{index}] is gone: {wanted!r:.200}"])


def types_of(schema):
    kinds = schema.get("type", [])
    return {kinds} if isinstance(kinds, str) else set(kinds).union(
        *map(types_of, schema.get("anyOf", [])))


def narrowings(new, old, place):
    """How a tool's schema refuses what it used to accept.

    A list of types may become one of them, since some providers refuse such lists. The stories
    still send the other types, so the tool has to go on accepting those.
    """
    before, now = types_of(old), types_of(new)
    if now and not now & before - {"null"}:
        yield f"{place} took {sorted(before)} and takes {sorted(now)}"
    if added := set(new.get("required", [])) - set(old.get("required", [])):
        yield f"{place} now requires {sorted(added)}"
    if "enum" in new and not set(old.get("enum", [None])) <= set(new["enum"]):
        yield f"{place} takes fewer values"
    for bound in ("minimum", "exclusiveMinimum", "minLength", "minItems",
                  "maximum", "exclusiveMaximum", "maxLength", "maxItems"):
        looser = min if "min" in bound.lower() else max
        if bound in new and (bound not in old or looser(new[bound], old[bound]) != new[bound]):
            yield f"{place}.{bound} is tighter"
    if new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
        yield f"{place} refuses unknown members"
    if "items" in new and "items" in old:
        yield from narrowings(new["items"], old["items"], f"{place}[]")
    for name, member in old.get("properties", {}).items():
        if name in new.get("properties", {}):
            yield from narrowings(new["properties"][name], member, f"{place}.{name}")
        else:
            yield f"{place}.{name} is gone"
