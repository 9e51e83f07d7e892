import { parseDiff, renderDiff, renderFile, renderLines } from "./diff.js";
import { button, element, icon, labelled, whenLoaded } from "./dom.js";
import { describePermissions, firstLine, nameOf, unmasked } from "./words.js";

/** @import { ChatHost } from "./host.js" */
/** @import { Approval, Decision, OfferedHunk } from "./protocol.js" */

const pauseMs = 400;

/** @param {Decision} decision */
const remembers = (decision) => Number(decision === "allowSession" || decision === "allowAlways");

/** A question to the user. It never takes the focus, so a keystroke meant for a file cannot answer it. */
export class ApprovalCard {
  #approval;
  #host;
  /** @type {Map<string, HTMLInputElement>} */
  #boxes = new Map();
  /** @type {HTMLButtonElement[]} */
  #allowButtons = [];
  #reason = labelled(element("input", "reason"), "What to do instead");
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #pauseTimer;

  /**
   * @param {Approval} approval
   * @param {ChatHost} host
   */
  constructor(approval, host) {
    this.#approval = approval;
    this.#host = host;
    this.callId = approval.callId;
    this.hunks = approval.hunks?.length;
    const { title, reason, command, permissions } = approval;
    // The answers that are remembered come last, apart from the everyday two.
    const choices = approval.choices.toSorted(
      (a, b) => remembers(a.decision) - remembers(b.decision),
    );
    const [heading = "", ...more] = title.split(/(?<=\.) (?=[A-Z])/);
    const asked = describePermissions(permissions ?? {});
    const repeatsCommand = command && title.includes(firstLine(command).slice(0, 40));
    this.#showChoice();
    this.#reason.addEventListener("keydown", (event) => {
      if (
        event.key === "Enter" &&
        !event.isComposing &&
        this.#reason.value &&
        !this.node.ariaDisabled
      )
        void this.#answer(this.#isPartial() ? "allow" : "deny");
    });
    this.node = element(
      "section",
      "approval card stack",
      element("h3", "", icon("shield"), repeatsCommand ? "Run this command?" : unmasked(heading)),
      !repeatsCommand && more.length > 0 && element("p", "", unmasked(more.join(" "))),
      command && whenLoaded(command, host, (text) => element("pre", "command", unmasked(text))),
      asked.length > 0 &&
        element("ul", "permissions", ...asked.map((text) => element("li", "", text))),
      this.#renderChange(),
      reason && element("p", "muted", unmasked(reason)),
      element("div", "actions drives", ...choices.map((choice) => this.#renderChoice(choice))),
      element("div", "drives", this.#reason),
    );
    this.node.tabIndex = -1;
    this.node.ariaLabel = `Approval needed: ${title}`;
    /** @param {Event} event */
    const ignoreIfPaused = (event) => {
      if (!this.node.ariaDisabled) return;
      event.preventDefault();
      event.stopPropagation();
    };
    this.node.addEventListener("click", ignoreIfPaused, { capture: true });
    this.pause();
  }

  /** Takes no answer for a moment, so that a click meant for what was here before does nothing. */
  pause() {
    this.node.ariaDisabled = "true";
    clearTimeout(this.#pauseTimer);
    this.#pauseTimer = setTimeout(() => (this.node.ariaDisabled = null), pauseMs);
  }

  #renderChange() {
    const { diff, hunks = [] } = this.#approval;
    if (hunks.length < 2) return diff && whenLoaded(diff, this.#host, renderDiff);
    // A change that has no hunk to choose is still part of what is asked.
    /** @param {string} text */
    const renderRest = (text) => {
      const offered = new Set(hunks.map(({ path }) => path));
      const rest = parseDiff(text).filter(({ path, from }) => !offered.has(from ?? path));
      return element("div", "stack", ...rest.map(renderFile));
    };
    const choices = hunks.map((hunk) => this.#renderHunk(hunk));
    return element("div", "stack", ...choices, diff && whenLoaded(diff, this.#host, renderRest));
  }

  /** @param {OfferedHunk} hunk */
  #renderHunk({ id, path, diff }) {
    const box = Object.assign(element("input"), { type: "checkbox", checked: true });
    this.#boxes.set(id, box);
    box.addEventListener("change", () => this.#showChoice());
    const name = element("span", "path", unmasked(path));
    const head = element("label", "diff-head", box, name);
    const body = whenLoaded(diff, this.#host, (text) => {
      const [file = { path, lines: [] }, ...others] = parseDiff(text);
      // A move onto another file is one hunk for both.
      if (others.length > 0) return renderDiff(text);
      if (file.from) name.textContent = nameOf(file);
      return renderLines(file.lines);
    });
    return element("div", "diff-file hunk", head, body);
  }

  /** @param {Approval["choices"][number]} choice */
  #renderChoice({ decision, label }) {
    const style = decision === "allow" ? "primary" : "secondary";
    const node = button(style, () => this.#answer(decision), unmasked(label));
    if (decision !== "deny") this.#allowButtons.push(node);
    return node;
  }

  #chosen() {
    return [...this.#boxes].filter(([, box]) => box.checked).map(([id]) => id);
  }

  #isPartial() {
    const { length } = this.#chosen();
    return length > 0 && length < this.#boxes.size;
  }

  #showChoice() {
    for (const allow of this.#allowButtons) allow.disabled = this.#chosen().length === 0;
    this.#reason.placeholder = this.#isPartial()
      ? "Say why; Enter allows the ticked hunks"
      : "Or say what to do instead; Enter denies";
  }

  /** @param {Decision} decision */
  async #answer(decision) {
    this.pause();
    const reason = this.#reason.value.trim() || undefined;
    const hunks = decision !== "deny" && this.#isPartial() ? this.#chosen() : undefined;
    // The model hears a reason only for what was declined. Any other steers the turn.
    const steers = reason && decision !== "deny" && !hunks;
    if (steers) {
      try {
        await this.#host.prompt(reason, false);
      } catch {
        return; // The view says why, and the question stays open.
      }
    }
    const { approvalId } = this.#approval;
    await this.#host.respond({ approvalId, decision, reason: steers ? undefined : reason, hunks });
  }
}
