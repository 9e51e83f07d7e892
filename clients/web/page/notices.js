import { button, element, icon, labelled } from "../chat/dom.js";

/** The latest news of each draft that is out of sight. It stays until it is followed or dismissed. */
export class Notices {
  node = element("div", "notices stack");
  /** @type {Map<string, HTMLElement>} */
  #shown = new Map();
  #open;

  /** @param {(sessionId: string) => unknown} open */
  constructor(open) {
    this.#open = open;
    this.node.role = "status";
  }

  /**
   * @param {string} sessionId
   * @param {string} text
   */
  show(sessionId, text) {
    this.dismiss(sessionId);
    const dismiss = button("quiet square", () => this.dismiss(sessionId), icon("cross"));
    const notice = element(
      "div",
      "notice card",
      element("p", "", text),
      button("secondary", () => this.#open(sessionId), "Show"),
      labelled(dismiss, "Dismiss"),
    );
    this.#shown.set(sessionId, this.node.appendChild(notice));
  }

  /** @param {string} sessionId */
  dismiss(sessionId) {
    this.#shown.get(sessionId)?.remove();
    this.#shown.delete(sessionId);
  }
}
