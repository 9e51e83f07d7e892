// Finds the agent's hunks in a buffer that the user may have changed since.

import { diffArrays } from "diff";
import type { Hunk } from "../../web/chat/protocol.js";

const diffTimeoutMs = 100;

/** Neighbouring changed lines, from `first` up to `end`. A hunk has one run or more. */
export interface Run {
  hunkId: string;
  first: number;
  end: number;
  removed: string[];
}

export const splitLines = (text: string) => text.replace(/^\ufeff/, "").split(/\r?\n/);

/** In the text that the agent left. A change of mode or of a binary file has none. */
function runsOf({ id, diff }: Hunk): Run[] {
  const [header = "", ...lines] = splitLines(diff);
  const start = /^@@ \S+ \+(\d+)/.exec(header)?.[1];
  if (!start) return [];
  const runs: Run[] = [];
  let line = Math.max(0, Number(start) - 1);
  let run: Run | undefined;
  for (const text of lines) {
    if (text.startsWith(" ")) {
      [run, line] = [undefined, line + 1];
    } else if (/^[+-]/.test(text)) {
      if (!run) runs.push((run = { hunkId: id, first: line, end: line, removed: [] }));
      if (text.startsWith("+")) run.end = ++line;
      else run.removed.push(text.slice(1));
    }
  }
  return runs;
}

/** For each line of `before`, where it is in `now`, if it is still there. */
function followLines(before: string[], now: string[]): (number | undefined)[] | undefined {
  let next = 0;
  return diffArrays(before, now, { timeout: diffTimeoutMs })?.flatMap(
    ({ added, removed, value }) => {
      const places = value.map(() => (removed ? undefined : next++));
      return added ? [] : places;
    },
  );
}

/** Leaves out the runs that the user has deleted or put back as they were. */
export function locate(hunks: Hunk[], left: string[], now: string[]): Run[] {
  const places = followLines(left, now);
  if (!places) return [];
  return hunks.flatMap(runsOf).flatMap((run) => {
    let [above, below] = [run.first - 1, run.end];
    while (above >= 0 && places[above] === undefined) above--;
    while (below < places.length && places[below] === undefined) below++;
    const [top, bottom] = [(places[above] ?? -1) + 1, places[below] ?? now.length];
    const restored =
      bottom - top === run.removed.length &&
      run.removed.every((text, at) => text === now[top + at]);
    if (restored) return [];
    if (run.first === run.end) return { ...run, first: bottom, end: bottom };
    const [first, end] = [places[run.first] ?? top, (places[run.end - 1] ?? bottom - 1) + 1];
    return first < end ? { ...run, first, end } : [];
  });
}
