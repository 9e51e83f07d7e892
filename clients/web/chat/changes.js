import { diffLinesOf, renderLines, renderStats } from "./diff.js";
import { button, element, folded, icon, whenLoaded } from "./dom.js";
import { count, nameOf, noteOn } from "./words.js";

/** @import { ChatHost } from "./host.js" */
/** @import { ChangedFile, EventData } from "./protocol.js" */

const filesListed = 50;

/**
 * @param {string} diff A turn's.
 * @param {ChangedFile} file
 */
function renderPart(diff, { diffLines, status, added, removed }) {
  if (diffLines)
    return renderLines(
      diffLinesOf(
        diff
          .split("\n")
          .slice(...diffLines)
          .join("\n"),
      ),
    );
  const unchanged = status === "moved" && added + removed === 0;
  return element(
    "p",
    "muted",
    unchanged ? "Only its name changed." : "The diff is too large to show.",
  );
}

/** What a turn changed, and how much of that is undone, with the ways to review and undo it. */
export class ChangesCard {
  #turnId;
  #files;
  #total;
  #heading = element("strong");
  #undo;
  #redo;
  /**
   * By path, the label that says whether the file is undone.
   * @type {Map<string, HTMLElement>}
   */
  #labels;

  /**
   * @param {string} turnId
   * @param {EventData["turn.finished"]} ending
   * @param {ChatHost} host
   */
  constructor(turnId, { diff, files = [], moreFiles = 0 }, host) {
    const { review, redo } = host;
    this.#turnId = turnId;
    this.#files = files;
    this.#total = files.length + moreFiles;
    this.#labels = new Map(files.map(({ path }) => [path, element("span", "muted")]));
    /** @param {ChangedFile} file */
    const renderRow = (file) => {
      const label = [
        element("span", "path", nameOf(file)),
        element("span", "muted", noteOn(file)),
        this.#labels.get(file.path),
        renderStats(file),
      ];
      if (review) return button("changed", () => review(turnId, file.path), icon("file"), ...label);
      return folded("changed", label, () =>
        whenLoaded(diff, host, (text) => renderPart(text, file)),
      );
    };
    this.#undo = button("secondary drives", () => host.undo(turnId), "Undo");
    this.#redo = redo && button("secondary drives", () => redo(turnId), "Redo");
    const head = element(
      "div",
      "changes-head",
      this.#heading,
      review && button("secondary", () => review(turnId), "Review"),
      this.#redo,
      this.#undo,
    );
    const unlisted = moreFiles > 0 && element("p", "muted", `And ${count(moreFiles, "other")}`);
    const renderRest = () =>
      element("div", "", ...files.slice(filesListed).map(renderRow), unlisted);
    this.node = element(
      "section",
      "changes card",
      head,
      ...files.slice(0, filesListed).map(renderRow),
      this.#total > filesListed &&
        folded("changed", [`${this.#total - filesListed} more`], renderRest),
    );
    this.#showState();
  }

  /** @param {EventData["review.undone"]} undone With no turn, it is of all turns at once. */
  addUndo({ turnId = this.#turnId, action, files, steps, partly = [] }) {
    if (turnId !== this.#turnId) return;
    const state = action === "undo" ? "undone" : "";
    for (const path of steps?.map((step) => step.path) ?? files)
      this.#labels.get(path)?.replaceChildren(partly.includes(path) ? "partly undone" : state);
    this.#showState();
  }

  #showState() {
    const states = this.#files.map(({ path }) => this.#labels.get(path)?.textContent);
    const [undone = 0, partly = 0] = ["undone", "partly undone"].map(
      (wanted) => states.filter((state) => state === wanted).length,
    );
    const all = undone > 0 && undone === states.length;
    const files = this.#total > 0 ? count(this.#total, "file") : "Files";
    const notes = [undone > 0 && `${undone} undone`, partly > 0 && `${partly} partly undone`];
    this.#heading.textContent = all
      ? `Undone: ${files}`
      : [`${files} changed`, ...notes].filter(Boolean).join(", ");
    // Nothing is known of the files that are not listed.
    this.#undo.hidden = all && undone === this.#total;
    if (this.#redo) this.#redo.hidden = undone + partly === 0;
  }
}
