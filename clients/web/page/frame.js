import { button, element, icon } from "../chat/dom.js";
import { count, describeSandbox, timeAgo, unmasked } from "../chat/words.js";

/** @import { Sandbox } from "../chat/protocol.js" */
/** @import { Verdict, Workspace } from "./requests.js" */

/**
 * @typedef {object} FrameActions
 * @property {(sessionId?: string) => unknown} select With no id, a new session.
 * @property {() => unknown} verify
 * @property {() => unknown} fork
 * @property {() => unknown} onTab
 */

/** The page around the chat and the timeline: the list of sessions, and the header. */
export class Frame {
  #actions;
  #root = element("p", "muted root");
  #sessions = element("div", "sessions");
  #listed = "";
  #title = element("h1");
  #sandbox = element("span", "chip");
  #chain;
  #fork;

  /**
   * @param {Record<string, HTMLElement>} panels By the name of their tab.
   * @param {FrameActions} actions
   */
  constructor(panels, actions) {
    this.#actions = actions;
    this.#chain = button("chip chain", actions.verify);
    this.#fork = button("secondary", actions.fork, "Fork");
    const brand = element("div", "brand", icon("steps"), "Lockstep");
    const create = button("secondary new", () => actions.select(), "New session");
    const sidebar = element("nav", "", brand, this.#root, create, this.#sessions);
    sidebar.ariaLabel = "Sessions";
    const header = element(
      "header",
      "",
      this.#title,
      this.#sandbox,
      this.#chain,
      this.#fork,
      this.#renderTabs(panels),
    );
    this.node = element(
      "div",
      "frame",
      sidebar,
      element("main", "", header, ...Object.values(panels)),
    );
  }

  /**
   * @param {Workspace} workspace
   * @param {string | undefined} shownId
   */
  showWorkspace({ root, sessions }, shownId) {
    const title = unmasked(
      sessions.find(({ sessionId }) => sessionId === shownId)?.title || "New session",
    );
    this.#title.textContent = title;
    document.title = `${title} – Lockstep`;
    this.#root.textContent = root.split("/").at(-1) ?? root;
    this.#root.title = root;
    this.#fork.hidden = !shownId;

    const rows = sessions.map(({ sessionId, title, updatedAt }) => ({
      sessionId,
      title,
      age: timeAgo(updatedAt),
    }));
    const listed = JSON.stringify([rows, shownId]);
    if (listed === this.#listed) return;
    this.#listed = listed;
    const hadFocus = this.#sessions.contains(document.activeElement);
    this.#sessions.replaceChildren();
    for (const { sessionId, title, age } of rows) {
      const name = element("span", "name", unmasked(title || "New session"));
      const row = button(
        "row",
        () => this.#actions.select(sessionId),
        name,
        element("span", "muted", age),
      );
      row.ariaCurrent = String(sessionId === shownId);
      this.#sessions.append(row);
      if (hadFocus && sessionId === shownId) row.focus();
    }
  }

  /** @param {Sandbox | undefined} sandbox */
  showSandbox(sandbox) {
    this.#sandbox.hidden = !sandbox;
    if (!sandbox) return;
    const { name, detail, confined } = describeSandbox(sandbox);
    this.#sandbox.replaceChildren(icon("shield"), name);
    this.#sandbox.title = detail;
    this.#sandbox.classList.toggle("bad", !confined);
  }

  /** @param {Verdict | undefined} verdict */
  showVerdict(verdict) {
    this.#chain.hidden = !verdict;
    if (!verdict) return;
    const { damage, length, head } = verdict;
    // An unfinished last line is what a crash leaves, or a writer that is in the middle of it.
    const broken = damage && !damage.tornTail;
    const text = broken
      ? `Chain broken at event ${damage.seq}`
      : `Chain verified: ${count(length, "event")}`;
    this.#chain.replaceChildren(icon(broken ? "cross" : "check"), text);
    this.#chain.className = `chip chain ${broken ? "bad" : "good"}`;
    this.#chain.title = `${damage ? `Event ${damage.seq}: ${damage.reason}` : `Head ${head}`}. Click to verify again.`;
  }

  /** @param {Record<string, HTMLElement>} panels */
  #renderTabs(panels) {
    const tabs = Object.entries(panels).map(([name, panel]) => ({
      panel,
      tab: button("quiet", () => select(panel), name),
    }));
    /** @param {HTMLElement | undefined} shown */
    const mark = (shown) => {
      for (const { tab, panel } of tabs) {
        panel.hidden = panel !== shown;
        tab.ariaPressed = String(panel === shown);
      }
    };
    /** @param {HTMLElement} panel */
    const select = (panel) => {
      mark(panel);
      this.#actions.onTab();
    };
    mark(tabs[0]?.panel);
    return element("div", "tabs", ...tabs.map(({ tab }) => tab));
  }
}
