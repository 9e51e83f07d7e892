import { element, folded, whenLoaded } from "./dom.js";
import { Markdown } from "./markdown.js";

/** @import { ChatHost } from "./host.js" */
/** @import { EventData } from "./protocol.js" */

/** One message of the model: streamed at first, then replaced by what was logged. */
export class Reply {
  #text;
  #reasoning;
  #label = element("span", "", "Thinking…");
  #fold = folded("reasoning", [this.#label], () => this.#reasoning.node);
  #streamed = { text: "", reasoning: "" };
  #frame = 0;

  /** @param {ChatHost} host */
  constructor({ openFile }) {
    this.#text = new Markdown(openFile);
    this.#reasoning = new Markdown(openFile);
    this.node = element("div", "reply", this.#fold, this.#text.node);
    this.#fold.hidden = true;
  }

  /**
   * @param {"text" | "reasoning"} kind
   * @param {string} text
   */
  append(kind, text) {
    this.#streamed[kind] += text;
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.#fold.hidden = !this.#streamed.reasoning;
      if (this.#streamed.text) this.#label.textContent = "Reasoning";
      this.#reasoning.show(this.#streamed.reasoning);
      this.#text.show(this.#streamed.text);
    });
  }

  /**
   * @param {EventData["model.message"]} message
   * @param {ChatHost} host
   */
  finish({ text, reasoning }, host) {
    cancelAnimationFrame(this.#frame);
    this.#label.textContent = "Reasoning";
    this.#fold.hidden = !reasoning;
    if (reasoning) whenLoaded(reasoning, host, (loaded) => this.#reasoning.show(loaded));
    const body = whenLoaded(text, host, (loaded) => this.#text.show(loaded));
    if (body !== this.#text.node) this.#text.node.replaceWith(body);
    if (!text && !reasoning) this.node.remove();
  }
}
