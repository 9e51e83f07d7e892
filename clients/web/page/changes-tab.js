import { renderStats } from "../chat/diff.js";
import { button, element, labelled } from "../chat/dom.js";
import { eventOf } from "../chat/session-state.js";
import { count, describeConflicts, firstLine } from "../chat/words.js";
import { request } from "./api.js";
import { linesOf, partsByFile, renderChangedFile } from "./changed-file.js";
import { statsOf } from "./diff-view.js";
import { FileList } from "./file-list.js";
import { previewAndApply } from "./undo.js";
import { WorkQueue } from "./work-queue.js";

/** @import { Entry } from "../chat/protocol.js" */
/** @import { Act } from "./changed-file.js" */
/** @import { SessionDiff } from "./requests.js" */
/** @import { ShownSession } from "./shown-session.js" */

const layoutKey = "diffLayout";

/**
 * An undo counts only once it is summed up. Until then, its hunks are neither in force nor undone.
 * @param {Entry} entry
 */
function changesDiff(entry) {
  const { type, data } = eventOf(entry);
  if (type === "files.changed") return data.origin !== "undo";
  return type === "turn.finished" || type.startsWith("review.");
}

/**
 * The turns in which the agent changed files, each with its first prompt or call.
 * @param {Entry[]} entries
 */
function turnsOf(entries) {
  /** @type {Map<string, string>} */
  const titles = new Map();
  /** @type {Set<string>} */
  const changing = new Set();
  for (const { type, data, turnId = "" } of entries.map(eventOf)) {
    if (type === "files.changed" && data.origin !== "undo") changing.add(turnId);
    if (titles.has(turnId)) continue;
    if (type === "user.message") titles.set(turnId, firstLine(data.text));
    if (type === "tool.requested") titles.set(turnId, firstLine(data.title ?? data.name));
  }
  return [...titles].filter(([turnId]) => turnId && changing.has(turnId));
}

/** What a session or one of its turns has changed, with undo and redo by file and by hunk. */
export class ChangesTab {
  /** @type {ShownSession | undefined} */
  #session;
  #toolbar = element("div", "toolbar");
  #turn = labelled(element("select"), "Turn");
  #totals = element("span", "muted totals");
  #undo = button("secondary", () => this.#actOnTurn("undo"));
  #redo = button("secondary", () => this.#actOnTurn("redo"));
  #problem = element("p", "note problem");
  #files = new FileList();
  /** Names the turn and the event that the diff was last asked for at. */
  #asked = "";
  #loading = new WorkQueue((message) => (this.#problem.textContent = message));
  #acting = new WorkQueue((message) => (this.#problem.textContent = message));

  constructor() {
    this.#turn.addEventListener("change", () => this.#startOver());
    this.#problem.role = "alert";
    this.#problem.dataset.level = "warning";
    const layout = button("secondary layout", () => setSplit(layout.ariaPressed !== "true"));
    this.#toolbar.append(this.#turn, this.#totals, layout, this.#redo, this.#undo);
    this.node = element(
      "div",
      "panel review",
      this.#toolbar,
      this.#problem,
      element("div", "panel-body", this.#files.node),
    );
    /** @param {boolean} split */
    const setSplit = (split) => {
      layout.ariaPressed = String(split);
      this.node.classList.toggle("split", split);
      localStorage.setItem(layoutKey, split ? "split" : "unified");
    };
    layout.textContent = "Side by side";
    setSplit(localStorage.getItem(layoutKey) !== "unified");
  }

  /**
   * Call it whenever the session may have changed, for as long as the tab is in sight.
   * @param {ShownSession} session
   */
  show(session) {
    if (session !== this.#session) {
      this.#session = session;
      this.#toolbar.hidden = false;
      this.#turn.replaceChildren(new Option("All turns", ""));
      this.#startOver();
      return;
    }
    const { entries } = session;
    const seq = entries.findLast(changesDiff)?.event.seq;
    const asked = `${session.id} ${this.#turn.value} ${seq}`;
    if (asked === this.#asked) return;
    this.#asked = asked;
    const turns = turnsOf(entries);
    for (const [turnId, title] of turns.slice(this.#turn.length - 1))
      this.#turn.add(new Option(`${this.#turn.length}. ${title}`, turnId));
    const turnId = this.#turn.value || undefined;
    this.#loading.add(async () => {
      if (asked !== this.#asked) return;
      const diff = entries.some(({ event }) => event.type === "files.changed")
        ? await session.using((sessionId) =>
            request("session/diff", { sessionId, turnId, undone: true }),
          )
        : { files: [], uncertain: [], undone: [] };
      if (asked === this.#asked) this.#draw(diff);
    });
  }

  /** @param {string} text Stands in place of any session's changes. */
  showOnly(text) {
    this.#session = undefined;
    this.#toolbar.hidden = true;
    this.#startOver();
    this.#files.clear(element("p", "muted empty", text));
  }

  /**
   * @param {string} turnId
   * @param {string} [path]
   */
  async reveal(turnId, path) {
    if (!this.#session) return;
    this.#turn.value = turnId;
    this.#startOver();
    await this.#loading.done;
    if (path) this.#files.reveal(path);
  }

  #startOver() {
    this.#asked = "";
    this.#files.clear();
    this.#totals.replaceChildren();
    this.#problem.textContent = "";
    this.#undo.hidden = this.#redo.hidden = true;
    if (this.#session) this.show(this.#session);
  }

  /** @param {SessionDiff} diff */
  #draw(diff) {
    const turnId = this.#turn.value || undefined;
    const files = partsByFile(diff);
    this.#files.show(
      files,
      (path, parts, open) => renderChangedFile(path, parts, { turnId, open, act: this.#act }),
      files.length === 0 ? [element("p", "muted empty", "No file has changed.")] : [],
    );

    const inForce = files
      .map(([, parts]) => parts.filter(({ undone }) => !undone))
      .filter((parts) => parts.length > 0);
    const stats = renderStats(statsOf(inForce.flat().flatMap(linesOf)));
    this.#totals.replaceChildren(`${count(inForce.length, "file")} changed`, stats);
    this.#undo.textContent = turnId ? "Undo this turn…" : "Undo last turn…";
    this.#redo.textContent = turnId ? "Redo this turn…" : "Redo…";
    this.#undo.hidden = inForce.length === 0;
    this.#redo.hidden = diff.undone.length === 0;
  }

  /** @type {Act} */
  #act = (direction, targets) =>
    this.#inTurn(JSON.stringify([direction, targets]), (session) =>
      session.using(async (sessionId) => {
        for (const target of targets) {
          const result = await request(`session/${direction}`, { ...target, sessionId });
          if (direction === "undo" && result.mergeable?.length) {
            await previewAndApply(session, direction, target);
            continue;
          }
          const conflicts = describeConflicts(result).map((text) => `Left as it is: ${text}`);
          if (conflicts.length > 0) throw new Error(conflicts.join("\n"));
        }
      }),
    );

  /** @param {"undo" | "redo"} direction */
  #actOnTurn(direction) {
    const turnId = this.#turn.value || undefined;
    return this.#inTurn(direction, (session) => previewAndApply(session, direction, { turnId }));
  }

  /**
   * An action is over only once its effect has been drawn.
   * @param {string} name
   * @param {(session: ShownSession) => Promise<void>} action
   */
  #inTurn(name, action) {
    const session = this.#session;
    if (!session) return;
    this.#problem.textContent = "";
    this.#acting.addOnce(name, async () => {
      await action(session);
      await session.catchUp();
      await this.#loading.done;
    });
  }
}
