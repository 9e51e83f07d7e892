import { renderStats } from "../chat/diff.js";
import { button, element } from "../chat/dom.js";
import { count, messageOf, unmasked } from "../chat/words.js";
import { Disconnected, request } from "./api.js";
import { arrange } from "./arrange.js";
import { linesOf, partsByFile, renderUnmergedFile } from "./changed-file.js";
import { filesAtOnce, filesOpened, statsOf } from "./diff-view.js";
import { merge } from "./drafts.js";

/** @import { DraftDiff, MergeParams } from "../chat/protocol.js" */
/** @import { ShownSession } from "./shown-session.js" */

/** What a draft has changed and is not merged yet, to merge by hunk, by file or whole. */
export class DraftTab {
  /** @type {ShownSession | undefined} */
  #session;
  #totals = element("span", "muted totals");
  #mergeAll = button("primary", () => this.#merge({}), "Merge all");
  #outcome = element("p", "note problem");
  #files = element("div", "stack files");
  /**
   * By path, with what each was drawn from.
   * @type {Map<string, { source: string, node: HTMLDetailsElement }>}
   */
  #drawn = new Map();
  #mostFiles = filesAtOnce;
  /**
   * The event that the diff was last asked for at.
   * @type {number | undefined}
   */
  #askedSeq;
  #loading = Promise.resolve();
  #merging = Promise.resolve();
  /**
   * The parts whose merge has been asked for and not answered.
   * @type {Set<string>}
   */
  #pending = new Set();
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
      element("div", "panel-body", this.#files),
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
      this.#mostFiles = filesAtOnce;
      this.#drawn.clear();
      for (const node of [this.#totals, this.#outcome, this.#files]) node.replaceChildren();
      this.#mergeAll.hidden = true;
    }
    const last = session.entries.findLast(({ event }) => /finished$|undone$/.test(event.type));
    const seq = last?.event.seq ?? 0;
    if (seq === this.#askedSeq) return;
    this.#askedSeq = seq;
    const isWanted = () => session === this.#session && seq === this.#askedSeq;
    this.#loading = this.#loading.then(() =>
      this.#reporting(async () => {
        if (!isWanted()) return;
        const diff = await session.using((sessionId) => request("draft/diff", { sessionId }));
        if (isWanted()) this.#draw(diff);
      }),
    );
  }

  /** @param {DraftDiff} diff */
  #draw(diff) {
    const files = partsByFile({ files: diff.files, uncertain: [], undone: [] });
    const focused = this.#files.contains(document.activeElement);
    const before = this.#drawn;
    this.#drawn = new Map(
      files.slice(0, this.#mostFiles).map(([path, parts], index) => {
        const [old, source] = [before.get(path), JSON.stringify(parts)];
        if (old?.source === source) return [path, old];
        const open = old?.node.open ?? index < filesOpened;
        const node = renderUnmergedFile(path, parts, open, (part) => this.#merge(part));
        return [path, { source, node }];
      }),
    );
    arrange(
      this.#files,
      [...this.#drawn.values()].map(({ node }) => node),
    );
    const showMore = () => {
      this.#mostFiles += filesAtOnce;
      this.#draw(diff);
    };
    const more = files.length - this.#drawn.size;
    if (more > 0) this.#files.append(button("link", showMore, `${count(more, "more file")}…`));
    if (files.length === 0)
      this.#files.append(element("p", "muted empty", "There is nothing to merge."));
    if (diff.ignored.length > 0) {
      const names = unmasked(diff.ignored.join(", "));
      this.#files.append(element("p", "note", `Ignored, and so never merged: ${names}`));
    }
    const stats = renderStats(statsOf(files.flatMap(([, parts]) => parts.flatMap(linesOf))));
    this.#totals.replaceChildren(`${count(files.length, "file")} to merge`, stats);
    this.#mergeAll.hidden = files.length === 0;
    if (focused && !this.#files.contains(document.activeElement))
      this.#files.querySelector("summary")?.focus({ preventScroll: true });
  }

  /**
   * One merge runs after another. One that is asked for again meanwhile is not repeated.
   * @param {MergeParams} part
   */
  #merge(part) {
    const [session, name] = [this.#session, JSON.stringify(part)];
    if (!session || this.#pending.has(name)) return;
    this.#pending.add(name);
    this.#merging = this.#merging.then(async () => {
      await this.#reporting(async () => {
        const { message, caughtUp } = await merge(session, part);
        if (session !== this.#session) return;
        this.#say("info", unmasked(message));
        if (caughtUp) this.#showChat();
      });
      this.#pending.delete(name);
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

  /** @param {() => Promise<void>} work */
  async #reporting(work) {
    try {
      await work();
    } catch (error) {
      if (!(error instanceof Disconnected)) this.#say("warning", messageOf(error));
    }
  }
}
