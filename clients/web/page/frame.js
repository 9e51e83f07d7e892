import { button, element, icon, labelled } from "../chat/dom.js";
import { count, describeSandbox } from "../chat/words.js";
import { Notices } from "./notices.js";
import { SessionList, titleOf } from "./session-list.js";

/** @import { Progress } from "../chat/progress.js" */
/** @import { Sandbox } from "../chat/protocol.js" */
/** @import { Verdict, Workspace } from "./requests.js" */

/**
 * @typedef {object} FrameActions
 * @property {(sessionId?: string) => unknown} select With no id, a new session.
 * @property {(sessionId: string) => unknown} showChat
 * @property {() => unknown} verify
 * @property {() => unknown} fork
 * @property {() => unknown} onTab
 */

/** The page around the tabs' panels: the list of sessions, and the header. */
export class Frame {
  #actions;
  #root = element("p", "muted root");
  #sessions = new SessionList((sessionId) => this.#select(sessionId));
  #menu = labelled(
    button("quiet menu", () => this.#showDrawer(true), icon("menu")),
    "Sessions",
  );
  #title = element("h1");
  #sandbox = element("span", "chip");
  #chain;
  #fork;
  #tabs;

  /**
   * @param {Record<string, HTMLElement>} panels By the name of their tab.
   * @param {FrameActions} actions
   */
  constructor(panels, actions) {
    this.#actions = actions;
    this.notices = new Notices(actions.showChat);
    this.#chain = button("chip chain", actions.verify);
    this.#fork = button("secondary fork", actions.fork, icon("fork"), "Fork");
    this.#tabs = Object.entries(panels).map(([name, panel]) => ({
      panel,
      tab: button("quiet", () => this.showPanel(panel), name),
    }));
    const brand = element("div", "brand", icon("steps"), "Lockstep");
    const create = button("secondary new", () => this.#select(), "New session");
    const sidebar = element("nav", "", brand, this.#root, create, this.#sessions.node);
    sidebar.ariaLabel = "Sessions";
    sidebar.addEventListener("keydown", ({ key }) => {
      if (key === "Escape") this.#showDrawer(false);
    });
    const backdrop = element("div", "backdrop");
    backdrop.addEventListener("click", () => this.#showDrawer(false));
    const header = element(
      "header",
      "",
      this.#menu,
      this.#title,
      this.#fork,
      element("div", "tabs", ...this.#tabs.map(({ tab }) => tab)),
      element("div", "facts", this.#sandbox, this.#chain),
    );
    const main = element("main", "", header, this.notices.node, ...Object.values(panels));
    this.node = element("div", "frame", sidebar, backdrop, main);
    this.#markPanel(this.#tabs[0]?.panel);
  }

  /** @param {HTMLElement} panel */
  showPanel(panel) {
    this.#markPanel(panel);
    this.#actions.onTab();
  }

  /**
   * @param {HTMLElement} panel
   * @param {boolean} offered If not, it has no tab.
   */
  offerPanel(panel, offered) {
    for (const one of this.#tabs) if (one.panel === panel) one.tab.hidden = !offered;
    if (!offered && !panel.hidden) this.#markPanel(this.#tabs[0]?.panel);
  }

  /**
   * @param {Workspace} workspace
   * @param {string | undefined} shownId
   * @param {Progress} progress
   */
  showWorkspace({ root, sessions }, shownId, progress) {
    const shown = sessions.find(({ sessionId }) => sessionId === shownId);
    const title = titleOf(shown);
    // A sub-agent's parent waits too, with the same question.
    const waiting = sessions.filter(({ state, parentId }) => state === "waiting" && !parentId);
    const othersWait = waiting.some(({ sessionId }) => sessionId !== shownId);
    this.#title.textContent = title;
    document.title = `${waiting.length > 0 ? `(${waiting.length}) ` : ""}${title} – Lockstep`;
    this.#menu.classList.toggle("calls", othersWait);
    this.#root.textContent = root.split("/").at(-1) ?? root;
    this.#root.title = root;
    this.#fork.hidden = !shownId || shown?.draft !== undefined;
    this.#sessions.show(sessions, shownId, progress);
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
    const { damage, length, message } = verdict;
    const [text, detail] = damage
      ? ["Chain broken", ` at event ${damage.seq}`]
      : ["Chain verified", `: ${count(length, "event")}`];
    const words = element("span", "", text, element("span", "if-wide", detail));
    this.#chain.replaceChildren(icon(damage ? "cross" : "check"), words);
    this.#chain.className = `chip chain ${damage ? "bad" : "good"}`;
    this.#chain.title = `${message}\nClick to verify again.`;
  }

  /** @param {string} [sessionId] */
  #select(sessionId) {
    this.node.classList.remove("drawer-open");
    return this.#actions.select(sessionId);
  }

  /**
   * In a narrow window, the list of sessions lies over the rest.
   * @param {boolean} open
   */
  #showDrawer(open) {
    this.node.classList.toggle("drawer-open", open);
    (open ? this.node.querySelector("button") : this.#menu)?.focus();
  }

  /** @param {HTMLElement | undefined} shown */
  #markPanel(shown) {
    for (const { tab, panel } of this.#tabs) {
      panel.hidden = panel !== shown;
      tab.ariaPressed = String(panel === shown);
    }
  }
}
