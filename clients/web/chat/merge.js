import { button, element } from "./dom.js";
import { unmasked } from "./words.js";

/** @import { ChatHost } from "./host.js" */
/** @import { EventData } from "./protocol.js" */

/** The outcome of merging a draft, with the way to take it back. */
export class MergeCard {
  #turnId;
  #heading = element("strong");
  #title;
  #undo;
  #redo;

  /**
   * @param {string} turnId
   * @param {EventData["draft.merged"]} merged
   * @param {ChatHost} host
   */
  constructor(turnId, { files, conflicts, message }, host) {
    const { redo } = host;
    this.#turnId = turnId;
    const merged = conflicts.length > 0 ? "Partly merged" : "Merged";
    this.#title = files.length > 0 ? merged : "Not merged";
    this.#undo = button("secondary drives", () => host.undo(turnId), "Undo merge");
    this.#redo = redo && button("secondary drives", () => redo(turnId), "Merge again");
    this.node = element(
      "section",
      "changes merge card",
      element("div", "changes-head", this.#heading, this.#redo, files.length > 0 && this.#undo),
      element("p", "muted", unmasked(message)),
    );
    this.#show(false);
  }

  /** @param {EventData["review.undone"]} undone */
  addUndo({ turnId, action, files }) {
    if (turnId === this.#turnId && files.length > 0) this.#show(action === "undo");
  }

  /** @param {boolean} undone */
  #show(undone) {
    this.#heading.textContent = undone ? "Merge undone" : this.#title;
    this.#undo.hidden = undone;
    if (this.#redo) this.#redo.hidden = !undone;
  }
}
