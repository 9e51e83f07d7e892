import { renderStats } from "../chat/diff.js";
import { button, element } from "../chat/dom.js";
import { count, unmasked } from "../chat/words.js";
import { request } from "./api.js";
import { linesOf, partsByFile, renderUnmergedFile } from "./changed-file.js";
import { statsOf } from "./diff-view.js";
import { merge } from "./drafts.js";
import { FileList } from "./file-list.js";
import { WorkQueue } from "./work-queue.js";

/** @import { DraftDiff, MergeParams } from "../chat/protocol.js" */
/** @import { ShownSession } from "./shown-session.js" */

/** What a draft has changed and is not merged yet, to merge by hunk, by file or whole. */
export class DraftTab {
  /** @type {ShownSession | undefined} */
  #session;
  #totals = element("span", "muted totals");
  #mergeAll = button("primary", () => this.#merge({}), "Merge all");
  #outcome = element("p", "note problem");
  #files = new FileList();
  /**
   * The event that the diff was last asked for at.
   * @type {number | undefined}
   */
  #askedSeq;
  #loading = new WorkQueue((message) => this.#say("warning", message));
  #merging = new WorkQueue((message) => this.#say("warning", message));
  #showChat;

  /** @param {() => void} showChat */
  constructor(showChat) {
    this.#showChat = showChat;
    this.#outcome.role = "status";
    this.node = element(
      "div",
      "panel review split",
      element("div", "toolbar", this.#totals, this.#mergeAll),
      this.#outcome,
      element("div", "panel-body", this.#files.node),
    );
  }

  /**
   * Call it whenever the session may have changed, for as long as the tab is in sight.
   * @param {ShownSession} session
   */
  show(session) {
    if (session !== this.#session) {
      this.#session = session;
      this.#askedSeq = undefined;
      this.#files.clear();
      for (const node of [this.#totals, this.#outcome]) node.replaceChildren();
      this.#mergeAll.hidden = true;
    }
    const last = session.entries.findLast(({ event }) => /finished$|undone$/.test(event.type));
    const seq = last?.event.seq ?? 0;
    if (seq === this.#askedSeq) return;
    this.#askedSeq = seq;
    const isWanted = () => session === this.#session && seq === this.#askedSeq;
    this.#loading.add(async () => {
      if (!isWanted()) return;
      const diff = await session.using((sessionId) => request("draft/diff", { sessionId }));
      if (isWanted()) this.#draw(diff);
    });
  }

  /** @param {DraftDiff} diff */
  #draw(diff) {
    const files = partsByFile({ files: diff.files, uncertain: [], undone: [] });
    const notes = [];
    if (files.length === 0) notes.push(element("p", "muted empty", "There is nothing to merge."));
    if (diff.ignored.length > 0) {
      const names = unmasked(diff.ignored.join(", "));
      notes.push(element("p", "note", `Ignored, and so never merged: ${names}`));
    }
    this.#files.show(
      files,
      (path, parts, open) => renderUnmergedFile(path, parts, open, (part) => this.#merge(part)),
      notes,
    );
    const stats = renderStats(statsOf(files.flatMap(([, parts]) => parts.flatMap(linesOf))));
    this.#totals.replaceChildren(`${count(files.length, "file")} to merge`, stats);
    this.#mergeAll.hidden = files.length === 0;
  }

  /** @param {MergeParams} part */
  #merge(part) {
    const session = this.#session;
    if (!session) return;
    this.#merging.addOnce(JSON.stringify(part), async () => {
      const { message, caughtUp } = await merge(session, part);
      if (session !== this.#session) return;
      this.#say("info", unmasked(message));
      if (caughtUp) this.#showChat();
    });
  }

  /**
   * @param {"info" | "warning"} level
   * @param {string} message
   */
  #say(level, message) {
    this.#outcome.dataset.level = level;
    this.#outcome.textContent = message;
  }
}
