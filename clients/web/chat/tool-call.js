import { renderDiff } from "./diff.js";
import { button, element, icon, labelled, whenLoaded } from "./dom.js";
import { renderMarkdown } from "./markdown.js";
import { describeResult, textMember, unmasked } from "./words.js";

/** @import { ChatHost } from "./host.js" */
/** @import { EventData, ToolResult } from "./protocol.js" */

const liveOutputLimit = 32 * 1024;
const toneIcons = /** @type {const} */ ({ good: "check", bad: "cross", stale: "retry" });

/** @param {string} text */
const preformatted = (text) => element("pre", "output", text.trimEnd());

/** One line for a tool call, which opens to show its output, diff or error. */
export class ToolCall {
  #host;
  #request;
  /** @type {ToolResult | undefined} */
  #result;
  #mark = element("span", "mark", icon("busy"));
  #outcome = element("span", "outcome");
  #body = element("div", "tool-body stack");
  #live = element("pre", "output");
  #liveText = "";
  #openedByUser = false;

  /**
   * @param {EventData["tool.requested"]} request
   * @param {ChatHost} host
   */
  constructor(request, host) {
    this.#host = host;
    this.#request = request;
    const title = unmasked(request.title ?? request.name);
    const [verb = ""] = title.split(" ", 1);
    const subject = title.slice(verb.length + 1);
    const names = [element("span", "verb", verb), element("span", "subject", subject)];
    const summary = element("summary", "", this.#mark, ...names, this.#outcome);
    summary.title = title;
    summary.addEventListener("click", () => (this.#openedByUser = true));
    this.node = element("details", "tool", summary, this.#body);
    this.node.addEventListener("toggle", () => this.#fill());
  }

  /** @param {string} text */
  appendOutput(text) {
    if (this.#result) return;
    const live = this.#live;
    const following = live.scrollHeight - live.scrollTop - live.clientHeight < 20;
    this.#liveText = (this.#liveText + text).slice(-liveOutputLimit);
    live.textContent = this.#liveText;
    if (!live.parentNode) this.#body.replaceChildren(live);
    if (!this.#openedByUser) this.node.open = true;
    if (following) live.scrollTop = live.scrollHeight;
  }

  /** @param {EventData["subagent.started"]} started The sub-agent that this call runs. */
  linkTo({ sessionId, title }) {
    const link = button("link", () => this.#host.openSession(sessionId), "Open");
    link.addEventListener("click", (event) => {
      // Or the summary that it is in would fold.
      event.preventDefault();
      event.stopPropagation();
    });
    this.#outcome.after(labelled(link, `Open the sub-agent: ${unmasked(title)}`));
  }

  /** @param {string} state What the call is waiting for, if anything. */
  setWaiting(state) {
    if (!this.#result) this.#outcome.textContent = state;
  }

  /** @param {EventData["tool.finished"]} finished */
  finish(finished) {
    this.#result = finished.result;
    const { tone, text } = describeResult(finished);
    this.node.classList.add(tone);
    this.#mark.replaceChildren(icon(toneIcons[tone]));
    this.#outcome.textContent = text;
    // A command's output stays in sight when it is short, or says why the command failed.
    const brief = this.#liveText.length < 400 && this.#liveText.split("\n").length < 7;
    if (!this.#openedByUser && tone === "good" && !brief) this.node.open = false;
    this.#liveText = "";
    this.#body.replaceChildren();
    this.#fill();
  }

  #fill() {
    if (!this.node.open || this.#body.hasChildNodes()) return;
    const args = this.#request.arguments;
    const command = textMember(args, "command");
    if (!this.#result) {
      this.#body.append(preformatted(JSON.stringify(args, null, 2)));
      return;
    }
    const subject = this.node.querySelector(".subject");
    const cutShort =
      subject && (subject.textContent !== command || subject.scrollWidth > subject.clientWidth);
    if (command && cutShort) this.#body.append(element("pre", "command", unmasked(command)));
    this.#body.append(this.#renderResult(this.#result));
    if (this.#result.unsaved?.length) {
      this.#body.append(
        element("p", "muted", `Saw unsaved text in ${this.#result.unsaved.join(", ")}`),
      );
    }
  }

  /** @param {ToolResult} result */
  #renderResult(result) {
    if (result.error) return element("p", "muted", result.error.message);
    if (result.report) return whenLoaded(result.report, this.#host, renderMarkdown);
    if (result.diff) return whenLoaded(result.diff, this.#host, renderDiff);
    if (result.output === "") return element("p", "muted", "No output");
    if (result.output) return whenLoaded(result.output, this.#host, preformatted);
    if (typeof result.content === "string") return preformatted(result.content);
    const { openFile } = this.#host;
    if (!result.matches || !openFile) {
      return preformatted(JSON.stringify({ arguments: this.#request.arguments, result }, null, 2));
    }
    const rows = result.matches.map(({ path, line, text }) =>
      element(
        "div",
        "",
        button("link", () => openFile(path, line), `${path}:${line}`),
        ` ${text}`,
      ),
    );
    return element("div", "output", ...rows);
  }
}
